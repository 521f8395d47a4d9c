"""The calls of a cell, with each command's id, service instance and generation filled in.

Rules:
- Nothing is ever sent a second time. A command without an answer raises OutcomeUnknownError.
- After a restart of the cell or a reconnect of a device, one command is refused, so that the program learns of
  it. The client then reads the new instance and generations, for the commands that follow.
"""

import uuid
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc

from haulway.api.rpc.cell_messages import State, read, request_of, service_named, state_of, written
from haulway.api.rpc.client import stub
from haulway.api.rpc.dialling import credentials_of, dial
from haulway.api.v1 import cell_command_pb2 as wire
from haulway.api.v1 import cell_work_pb2 as work
from haulway.api.v1 import safety_command_pb2, system_command_pb2, system_service_pb2
from haulway.api.v1.common_pb2 import CommandHeader
from haulway.cell.actions import Step
from haulway.cell.cell import UNITS
from haulway.cell.media import Capture
from haulway.cell.orders import AnyOrder
from haulway.cell.ports import CyclicMode, Frame, Pose
from haulway.cell.touch import Touch
from haulway.client.errors import CellError, error_in, error_of
from haulway.client.session import Session
from haulway.safety import Reason
from haulway.site.problems import unknown

Header = CommandHeader.Request
READ_LIMIT_S = 30.0
_OUTDATED = (Reason.SERVICE_INSTANCE_MISMATCH, Reason.GENERATION_MISMATCH, Reason.LEDGER_EXHAUSTED)
_STEP_FIELDS = {
    field.message_type.name: field.name for field in work.ActionStep.DESCRIPTOR.fields if field.message_type
}


class CellClient:
    """Its calls block, and may come from several threads. Each raises CellError unless it has succeeded."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        ca_file: Path | None = None,
        certificate_file: Path | None = None,
        private_key_file: Path | None = None,
        timeout_s: float = 3600.0,
    ) -> None:
        """`timeout_s` is the longest wait for the end of a command."""
        self._timeout_s = timeout_s
        self._channel = dial(
            grpc, address, credentials_of(token, ca_file, certificate_file, private_key_file)
        )
        self._stubs: dict[str, SimpleNamespace] = {}
        self.system = stub(self._channel, system_service_pb2.DESCRIPTOR.services_by_name["SystemService"])
        try:
            self.refresh()
        except CellError:
            self.close()
            raise

    def __enter__(self) -> "CellClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def refresh(self) -> None:
        """Reads the service instance, and the devices with their generations."""
        listed = self._call(self.system.GetDeviceList, system_command_pb2.GetDeviceListCommand.Request())
        self.kinds: dict[str, str] = {
            each.device_id: each.kind for each in listed.devices if each.kind in UNITS
        }
        self._generations = {each.device_id: each.device_generation for each in listed.devices}
        self._instance = listed.header.service_instance_id

    def do(self, device: str, order: AnyOrder, command_id: str = "") -> None:
        """Returns at the end of a motion, and on the proof of a stop."""
        command_id = command_id or uuid.uuid4().hex
        request = request_of(order, **self._header(device), command_id=command_id)
        self._call(self._method(device, request.DESCRIPTOR.name.removesuffix("Request")), request, command_id)

    def run(self, steps: Sequence[Step], action_id: str = "") -> None:
        """Has the cell carry out an action queue, and returns at its end."""
        request = work.ActionRequest(
            action_id=action_id or uuid.uuid4().hex, expected_service_instance_id=self._instance
        )
        for step in steps:
            command = {}
            if step.order is not None:
                nested = request_of(step.order, device_id=step.device)
                if nested.DESCRIPTOR.name not in _STEP_FIELDS:
                    raise CellError(Reason.INVALID_ARGUMENT, f"a queue takes no {type(step.order).__name__}")
                command = {_STEP_FIELDS[nested.DESCRIPTOR.name]: nested}
                request.expected_device_generations[step.device] = self._generation(step.device)
            request.steps.add(step_id=step.step_id, wait_s=step.wait_s, **command)
        self._call(self._stub("action_queue").Execute, request, request.action_id)

    def cancel(self, action_id: str) -> None:
        self._call(self._stub("action_queue").Cancel, work.CancelActionRequest(action_id=action_id))

    def touch(self, arm: str, touch: Touch) -> Pose:
        """Returns where the tool made contact."""
        header = Header(**self._header(arm), command_id=uuid.uuid4().hex)
        request = work.TouchRequest(header=header, **written(touch))
        contact = self._call(self._stub("touch").Touch, request, request.header.command_id).contact
        return Pose(*(getattr(contact, name) for name in Pose._fields))

    def teleoperate(self, arm: str, watchdog_s: float = 0.2) -> Session:
        return self._open(self._stub("arm_teleop").Teleoperate, arm, CyclicMode.POSITION, watchdog_s)

    def cycle(self, motor: str, mode: CyclicMode, watchdog_s: float = 0.2) -> Session:
        return self._open(self._stub("motor").Cycle, motor, mode, watchdog_s)

    def state(self, device: str, shape: type[State]) -> State:
        """`shape` is that of its kind, such as ArmState. If the sample is stale, all its facts are None."""
        request = wire.StateRequest(header=Header(device_id=device))
        return state_of(self._call(self._method(device, "GetState"), request), shape)

    def read_io(self, arm: str, index: int, *, output: bool = False) -> bool:
        request = wire.ReadIoRequest(header=Header(device_id=arm), index=index)
        return bool(self._call(self._method(arm, "GetOutput" if output else "GetInput"), request).on)

    def watch(self, source: str) -> Generator[Capture, None, None]:
        """The frames of a camera, a microphone or tactile pads, until the iterator is closed."""
        call = self._method(source, "Watch")(wire.WatchRequest(header=Header(device_id=source)))
        try:
            for capture in call:
                yield Capture(capture.sequence, capture.at_unix_s, read(capture.frame, Frame))
        except grpc.RpcError as failure:
            raise error_of(failure) from None
        finally:
            call.cancel()

    def stop_all(self, reason: str = "") -> None:
        """Returns on proof that everything stands still. On a site's server, that is the whole site."""
        request = safety_command_pb2.StopAllCommand.Request(reason=reason)
        self._call(self.system.StopAll, request, limit_s=self._timeout_s)

    def inject(self, device: str, fault: str, on: bool = True) -> None:
        """Into a simulated device."""
        request = work.InjectFaultRequest(header=Header(device_id=device), fault=fault, on=on)
        self._call(self._stub("simulator").InjectFault, request)

    def _generation(self, device: str) -> int:
        if device not in self.kinds:
            raise CellError(Reason.DEVICE_NOT_FOUND, unknown("device", device, self.kinds))
        return int(self._generations[device])

    def _header(self, device: str) -> dict[str, Any]:
        return {
            "device_id": device,
            "expected_service_instance_id": self._instance,
            "expected_device_generation": self._generation(device),
        }

    def _stub(self, stem: str) -> SimpleNamespace:
        if stem not in self._stubs:
            self._stubs[stem] = stub(self._channel, service_named(stem))
        return self._stubs[stem]

    def _method(self, device: str, name: str) -> Any:
        self._generation(device)
        if method := getattr(self._stub(self.kinds[device]), name, None):
            return method
        raise CellError(Reason.UNSUPPORTED_COMMAND, f"{device} takes no {name}")

    def _open(self, method: Any, device: str, mode: CyclicMode, watchdog_s: float) -> Session:
        opening = work.SessionFrame.Open(
            header=Header(**self._header(device)), watchdog_ms=round(watchdog_s * 1000), mode=written(mode)
        )
        try:
            return Session(method, opening)
        except CellError as error:
            raise self._learnt(error) from None

    def _call(self, method: Any, request: Any, command_id: str = "", limit_s: float = READ_LIMIT_S) -> Any:
        try:
            feedback = method(request, timeout=self._timeout_s if command_id else limit_s)
        except grpc.RpcError as failure:
            raise self._learnt(error_of(failure, command_id)) from None
        if error := error_in(feedback):
            raise self._learnt(error)
        return feedback

    def _learnt(self, error: CellError) -> CellError:
        if error.reason in _OUTDATED:
            with suppress(CellError):
                self.refresh()
        return error
