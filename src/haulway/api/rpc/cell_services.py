"""The gRPC services of work cells. A command's method takes its policy from the intent of its order."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from haulway.api.gateway import RequestContext
from haulway.api.policy import ACTUATE, CONFIGURE, INSPECT, OBSERVE, POLICY_OF, START_ACTIVITY, STOP
from haulway.api.rpc.cell_messages import ORDERS, order_of, read, sample_info, service_named, written
from haulway.api.rpc.cell_sessions import serve_session
from haulway.api.rpc.messages import command_of, feedback_of, plain_feedback
from haulway.api.rpc.service import Service, path_of
from haulway.api.v1 import cell_command_pb2 as wire
from haulway.api.v1 import cell_work_pb2 as work
from haulway.cell.actions import Step, run_action
from haulway.cell.arm import read_io
from haulway.cell.cell import UNITS, Cell
from haulway.cell.interlock import SiteWord
from haulway.cell.orders import execute, expect
from haulway.cell.touch import Touch, run_touch
from haulway.errors import RefusedError
from haulway.safety import Command, Intent, Outcome, Reason
from haulway.sim.cell.machine import Fault, Machine
from haulway.site.problems import unknown


def cell_services(cells: Sequence[Cell]) -> list[Service]:
    """The cells share one gate."""
    handlers = _Handlers(cells)
    services = {
        kind: Service(service_named(kind))
        for kind in (*UNITS, "arm_teleop", "touch", "action_queue", "simulator")
    }
    for kind in UNITS:
        service = services[kind]
        for method in service.descriptor.methods:
            if order := ORDERS.get(method.input_type.name):
                service.add(
                    method.name, POLICY_OF[order.intent], partial(handlers.command, kind, path_of(method))
                )
            elif method.name == "GetState":
                service.add(method.name, OBSERVE, partial(handlers.state, kind, method))
            elif method.name == "Watch":
                service.add(method.name, START_ACTIVITY, partial(handlers.watch, kind))
    services["arm"].add("GetInput", OBSERVE, partial(handlers.io, False))
    services["arm"].add("GetOutput", OBSERVE, partial(handlers.io, True))
    services["arm_teleop"].add("Teleoperate", ACTUATE, partial(serve_session, partial(handlers.unit, "arm")))
    services["motor"].add("Cycle", ACTUATE, partial(serve_session, partial(handlers.unit, "motor")))
    services["camera"].add("Snapshot", START_ACTIVITY, handlers.snapshot)
    services["touch"].add("Touch", ACTUATE, handlers.touch)
    services["action_queue"].add("Execute", ACTUATE, handlers.action)
    services["action_queue"].add("Cancel", STOP, handlers.cancel_action)
    services["simulator"].add("InjectFault", CONFIGURE, handlers.inject)
    return list(services.values())


def site_service(cell: Cell) -> Service:
    """For a cell that runs by itself."""

    async def exchange(request: work.SiteWord, context: RequestContext) -> object:
        state = cell.exchange(read(request, SiteWord))
        return work.CellStateFeedback(sample=sample_info(state.facts, fresh=True), **written(state))

    async def halt(request: work.HaltCellRequest, context: RequestContext) -> object:
        await cell.halt(context.principal.id, hold=request.hold)
        return wire.CommandFeedback(header=plain_feedback(cell.gate))

    service = Service(service_named("cell"))
    # It needs an operator, but is a heartbeat: the audit log gets each change as an event, and not each call.
    service.add("Exchange", INSPECT, exchange)
    service.add("Halt", STOP, halt)
    return service


class _Handlers:
    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells, self._gate = cells, cells[0].gate
        self._cell_of = {name: cell for cell in cells for name in cell.units}

    def unit(self, kind: str | None, name: str) -> Any:
        cell = self._cell_of.get(name)
        if cell and kind in (None, cell.units[name].kind):
            return cell.units[name]
        fitting = [each for each, cell in self._cell_of.items() if kind in (None, cell.units[each].kind)]
        raise RefusedError(Reason.DEVICE_NOT_FOUND, unknown(kind or "device", name, fitting))

    async def command(self, kind: str, path: str, request: Any, context: RequestContext) -> object:
        unit, order = self.unit(kind, request.header.device_id), order_of(request)
        outcome = await execute(unit, order, command_of(request, path, order.intent, context))
        return wire.CommandFeedback(header=feedback_of(outcome))

    async def state(
        self, kind: str, method: MethodDescriptor, request: Any, context: RequestContext
    ) -> object:
        unit = self.unit(kind, request.header.device_id)
        if unit.state is None:
            raise RefusedError(Reason.DEVICE_UNAVAILABLE, f"{unit.name} has not reported yet")
        device, header = unit.device, plain_feedback(self._gate)
        header.device_generation = device.generation
        age_ms = min(round((self._gate.loop.time() - unit.heard_s) * 1000), 2**32 - 1)
        sample = sample_info(device.facts, fresh=device.fresh and bool(device.facts.connected), age_ms=age_ms)
        feedback: Any = GetMessageClass(method.output_type)
        return feedback(header=header, sample=sample, **written(unit.state))

    async def io(self, output: bool, request: wire.ReadIoRequest, context: RequestContext) -> object:
        on = await read_io(self.unit("arm", request.header.device_id), request.index, output=output)
        return wire.ReadIoFeedback(header=plain_feedback(self._gate), on=on)

    async def watch(self, kind: str, request: Any, context: RequestContext) -> AsyncIterator[object]:
        async with aclosing(
            self.unit(kind, request.header.device_id).watch(context.principal.id)
        ) as captures:
            async for capture in captures:
                yield wire.Capture(**written(capture))

    async def snapshot(self, request: Any, context: RequestContext) -> object:
        async with aclosing(
            self.unit("camera", request.header.device_id).watch(context.principal.id)
        ) as captures:
            return wire.Capture(**written(await anext(captures)))

    async def touch(self, request: work.TouchRequest, context: RequestContext) -> object:
        arm = self.unit("arm", request.header.device_id)
        command = command_of(request, context.method, Intent.ACTUATE, context)
        outcome = await run_touch(self._cell_of[arm.name].plans, arm, command, read(request, Touch))
        return work.TouchFeedback(contact=written(outcome.value.get("contact")), **_with_steps(outcome))

    async def action(self, request: work.ActionRequest, context: RequestContext) -> object:
        steps = [_step_of(number, step) for number, step in enumerate(request.steps, 1)]
        generations = dict(request.expected_device_generations)
        cell = next(
            (self._cell_of[each.device] for each in steps if each.device in self._cell_of), self._cells[0]
        )
        command = Command(
            device="",
            intent=Intent.ACTUATE,
            method=context.method,
            principal=context.principal.id,
            command_id=request.action_id,
            payload=msgspec.msgpack.encode(
                [generations, [(step, type(step.order).__name__) for step in steps]], order="deterministic"
            ),
            instance=request.expected_service_instance_id,
        )
        return work.ActionFeedback(**_with_steps(await run_action(cell, command, steps, generations)))

    async def cancel_action(self, request: work.CancelActionRequest, context: RequestContext) -> object:
        """Like any stop, it is safe to repeat: an action that is not running is no error."""
        unproved = [name for cell in self._cells for name in await cell.plans.cancel(request.action_id)]
        reason = Reason.STOP_UNCONFIRMED if unproved else None
        header = plain_feedback(self._gate, reason, f"not proved still: {', '.join(unproved)}")
        return wire.CommandFeedback(header=header)

    async def inject(self, request: work.InjectFaultRequest, context: RequestContext) -> object:
        unit = self.unit(None, request.header.device_id)
        if not isinstance(unit.hardware, Machine):
            raise RefusedError(Reason.UNSUPPORTED_COMMAND, f"{unit.name} is not simulated")
        if request.fault not in list(Fault):
            expect(False, unknown("fault", request.fault, [fault.value for fault in Fault]))
        unit.hardware.inject(Fault(request.fault), request.on)
        return wire.CommandFeedback(header=plain_feedback(self._gate))


def _step_of(number: int, step: work.ActionStep) -> Step:
    try:
        if (name := step.WhichOneof("command")) is None:
            # A newer client's command must not pass for a pause.
            known = work.ActionStep(step_id=step.step_id, wait_s=step.wait_s)
            expect(known.ByteSize() == step.ByteSize(), "its command is unknown")
            return Step(step.step_id, wait_s=step.wait_s)
        request = getattr(step, name)
        expect(not request.header.command_id, "its command id is derived, and must not be given")
        return Step(step.step_id, request.header.device_id, order_of(request), step.wait_s)
    except RefusedError as error:
        raise RefusedError(error.reason, f"step {number}: {error.detail}") from None


def _with_steps(outcome: Outcome) -> dict[str, Any]:
    steps = [
        work.StepResult(step_id=each.step_id, header=feedback_of(each.outcome))
        for each in outcome.value["steps"]
    ]
    return {"header": feedback_of(outcome), "steps": steps}
