"""A stream of setpoints over gRPC. However the call ends, the session ends, and the device is stopped."""

import asyncio
from collections.abc import AsyncIterator, Callable

from haulway.api.gateway import RequestContext
from haulway.api.rpc.messages import plain_feedback
from haulway.api.v1.cell_work_pb2 import SessionFeedback, SessionFrame
from haulway.cell.arm import ArmUnit
from haulway.cell.motor import MotorUnit
from haulway.cell.orders import expect
from haulway.cell.ports import CyclicMode
from haulway.cell.streams import Stream, cycle, teleoperate
from haulway.clock import loop_speed
from haulway.errors import RefusedError
from haulway.safety import Reason, Refusal

OPEN_LIMIT_S = 10.0
FEEDBACK_S = 0.1
_Open = SessionFrame.Open
_MODES = {
    _Open.POSITION: CyclicMode.POSITION,
    _Open.VELOCITY: CyclicMode.VELOCITY,
    _Open.TORQUE: CyclicMode.TORQUE,
}
_CLOSED = Refusal(Reason.SESSION_ENDED, "has had its session closed by the client")


async def serve_session(
    find: Callable[[str], ArmUnit | MotorUnit], frames: AsyncIterator[SessionFrame], context: RequestContext
) -> AsyncIterator[SessionFeedback]:
    try:
        async with asyncio.timeout(OPEN_LIMIT_S * loop_speed()):
            first = await anext(frames, SessionFrame())
    except TimeoutError:
        first = SessionFrame()
    expect(first.HasField("open"), "the first frame must open the session")
    unit = find(first.open.header.device_id)
    stream = await _open(unit, first.open, context.principal.id)
    reading = asyncio.create_task(_read(frames, stream))
    stopped = asyncio.create_task(stream.session.stopped())
    try:
        while not stopped.done():
            if not stream.session.ended:
                yield _feedback(unit, stream)
            await asyncio.wait([stopped], timeout=FEEDBACK_S * loop_speed())
        why, proved = stream.session.ended, stopped.result().proved
        if why is _CLOSED:
            why = None if proved else Refusal(Reason.STOP_UNCONFIRMED, stopped.result().detail)
        last = _feedback(unit, stream, why)
        last.ended, last.quiescent = True, proved
        yield last
    finally:
        stream.end()
        reading.cancel()
        stopped.cancel()


async def _open(unit: ArmUnit | MotorUnit, request: _Open, principal: str) -> Stream:
    header = request.header
    generation = header.expected_device_generation if header.HasField("expected_device_generation") else None
    terms = principal, request.watchdog_ms / 1000, header.expected_service_instance_id, generation
    if isinstance(unit, ArmUnit):
        expect(request.mode in (_Open.UNSPECIFIED, _Open.POSITION), "an arm takes positions")
        return await teleoperate(unit, *terms)
    expect(request.mode in _MODES, "mode must be POSITION, VELOCITY or TORQUE")
    return await cycle(unit, _MODES[request.mode], *terms)


async def _read(frames: AsyncIterator[SessionFrame], stream: Stream) -> None:
    try:
        async for frame in frames:
            setpoint = frame.setpoint  # any other frame reads as one without a validity, and ends the session
            stream.send(setpoint.sequence, setpoint.valid_for_ms / 1000, setpoint.values[:])
        stream.end(_CLOSED)
    except RefusedError as error:  # its token is no longer good
        stream.end(Refusal.of(error))
    except Exception as error:
        stream.end(Refusal(Reason.SESSION_ENDED, f"has lost its stream: {error!r}"))


def _feedback(unit: ArmUnit | MotorUnit, stream: Stream, why: Refusal | None = None) -> SessionFeedback:
    header = (
        plain_feedback(unit.gate, why.reason, f"{unit.name} {why.detail}")
        if why
        else plain_feedback(unit.gate)
    )
    header.device_generation = unit.device.generation
    return SessionFeedback(
        header=header,
        control_session_id=stream.session.session_id,
        accepted=stream.accepted,
        dropped=stream.dropped,
        positions_rad=unit.known.joints_rad if isinstance(unit, ArmUnit) else [unit.known.position_rad],
    )
