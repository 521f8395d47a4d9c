"""`SystemService`: the gate's state, stop and recovery, in protobuf's words."""

from enum import Enum
from typing import Any

import msgspec

from haulway.api.gateway import Gateway, RequestContext
from haulway.api.manifest import manifest
from haulway.api.policy import MAX_STOP_TEXT, OBSERVE, RECOVER, STOP
from haulway.api.rpc.messages import REASON_CODES, plain_feedback
from haulway.api.rpc.service import Service
from haulway.api.v1 import safety_command_pb2 as wire
from haulway.api.v1 import system_command_pb2, system_service_pb2
from haulway.api.v1.common_pb2 import REASON_UNSPECIFIED
from haulway.errors import RefusedError
from haulway.safety import SafetyGate
from haulway.safety.facts import Blocker
from haulway.safety.reasons import Reason
from haulway.safety.reports import DeviceStatus, Recovery, RecoveryReport, RecoveryResult, Restriction

Fields = dict[str, Any]

SYSTEM_SERVICE = system_service_pb2.DESCRIPTOR.services_by_name["SystemService"]
_TRI_STATE = {None: wire.TRI_STATE_UNKNOWN, False: wire.TRI_STATE_FALSE, True: wire.TRI_STATE_TRUE}
_Recover = wire.RecoverSafetyStateCommand


def system_service(name: str, gate: SafetyGate, gateway: Gateway) -> Service:
    system = _System(name, gate, gateway)
    service = Service(SYSTEM_SERVICE)
    service.add("GetSystemInfo", OBSERVE, system.info)
    service.add("GetDeviceList", OBSERVE, system.devices)
    service.add("GetSafetyState", OBSERVE, system.state)
    service.add("StopAll", STOP, system.stop_all)
    service.add("RecoverSafetyState", RECOVER, system.recover)
    service.add("RestoreOperationalState", RECOVER, system.restore)
    return service


class _System:
    def __init__(self, name: str, gate: SafetyGate, gateway: Gateway) -> None:
        self._name, self._gate, self._gateway = name, gate, gateway

    async def info(self, request: object, context: RequestContext) -> object:
        return system_command_pb2.GetSystemInfoCommand.Feedback(
            header=plain_feedback(self._gate),
            name=self._name,
            service_instance_id=self._gate.instance,
            security=msgspec.to_builtins(self._gateway.describe()),
            capabilities=msgspec.to_builtins(manifest()),
        )

    async def devices(self, request: object, context: RequestContext) -> object:
        return system_command_pb2.GetDeviceListCommand.Feedback(
            header=plain_feedback(self._gate),
            devices=[
                system_command_pb2.DeviceInfo(policy_family=device.family, **_identity(device))
                for device in self._gate.status().devices
            ],
        )

    async def state(self, request: object, context: RequestContext) -> object:
        status = self._gate.status()
        return wire.GetSafetyStateCommand.Feedback(
            header=plain_feedback(self._gate),
            system_state=_named("SYSTEM_STATE", status.state),
            safety_epoch=status.epoch,
            service_instance_id=status.instance,
            devices=map(_device, status.devices),
            blockers=map(_blocker, status.blockers),
            participants=[
                wire.ParticipantState(
                    participant_id=each.name,
                    phase=_named("PHASE", each.phase),
                    blockers=map(_blocker, each.blockers),
                )
                for each in status.participants
            ],
            operations=[
                wire.SafetyOperation(
                    operation_id=each.operation_id,
                    kind=each.kind,
                    scope=each.scope,
                    phase=_named("PHASE", each.phase),
                    remaining_ms=_ms(each.remaining_s),
                )
                for each in status.operations
            ],
            dispatch_held=status.dispatch_held,
            holds=map(_restriction, status.holds),
            locks=map(_restriction, status.locks),
            out_of_service=map(_restriction, status.out_of_service),
        )

    async def stop_all(self, request: wire.StopAllCommand.Request, context: RequestContext) -> object:
        report = await self._gate.stop_all(
            context.principal.id,
            reason=request.reason[:MAX_STOP_TEXT],
            operation_id=(request.operation_id or request.header.command_id)[:MAX_STOP_TEXT],
        )
        unproved = ", ".join(each.name for each in report.targets if each.required and not each.proved)
        return wire.StopAllCommand.Feedback(
            header=plain_feedback(
                self._gate,
                None if report.proved else Reason.STOP_UNCONFIRMED,
                f"not proved still: {unproved}",
            ),
            operation_id=report.operation_id,
            previous_safety_epoch=report.previous_epoch,
            current_safety_epoch=report.epoch,
            system_state=_named("SYSTEM_STATE", report.state),
            targets=[
                wire.StopTargetResult(
                    target_id=each.name,
                    phase=_named("PHASE", each.phase),
                    quiescent=each.proved,
                    required=each.required,
                    reason_code=REASON_CODES[each.reason] if each.reason else REASON_UNSPECIFIED,
                    detail=each.detail,
                    duration_ms=_ms(each.duration_s),
                )
                for each in report.targets
            ],
        )

    async def recover(self, request: _Recover.Request, context: RequestContext) -> object:
        if request.mode not in (_Recover.VERIFY_ONLY, _Recover.CLEAR_SOFTWARE_LATCH):
            raise RefusedError(Reason.INVALID_ARGUMENT, "mode must be VERIFY_ONLY or CLEAR_SOFTWARE_LATCH")
        devices = tuple(request.scope.devices.device_ids)
        if not (devices or request.scope.all_devices):
            raise RefusedError(Reason.INVALID_ARGUMENT, "scope must set all_devices to true, or name devices")
        recovery = Recovery(
            recovery_id=request.recovery_id,
            principal=context.principal.id,
            reason=request.reason,
            expected_epoch=request.expected_safety_epoch,
            devices=devices or None,
            verify_only=request.mode == _Recover.VERIFY_ONLY,
            timeout_s=request.timeout_ms / 1000,
        )
        return _Recover.Feedback(**self._recovered(await self._gate.recover(recovery)))

    async def restore(
        self, request: wire.RestoreOperationalStateCommand.Request, context: RequestContext
    ) -> object:
        has_epoch = request.HasField("expected_safety_epoch")
        recovery = Recovery(
            recovery_id=request.recovery_id,
            principal=context.principal.id,
            reason=request.reason,
            expected_epoch=request.expected_safety_epoch if has_epoch else None,
            timeout_s=request.timeout_ms / 1000,
        )
        report = await self._gate.restore(recovery)
        return wire.RestoreOperationalStateCommand.Feedback(**self._recovered(report))

    def _recovered(self, report: RecoveryReport) -> Fields:
        reason, detail = None, ""
        if report.result is RecoveryResult.EPOCH_MISMATCH:
            reason, detail = Reason.EPOCH_MISMATCH, f"the epoch is {report.epoch}"
        elif report.result is RecoveryResult.BLOCKER_REMAINS:
            reason, detail = Reason.SAFETY_LATCHED, "a blocker remains; see the targets"
        return {
            "header": plain_feedback(self._gate, reason, detail),
            "result": report.result.name,
            "previous_safety_epoch": report.previous_epoch,
            "current_safety_epoch": report.epoch,
            "system_state": _named("SYSTEM_STATE", report.state),
            "targets": [
                wire.RecoveryTargetResult(
                    target_id=each.name,
                    result=_named("", each.result),
                    before=_named("DEVICE_STATE", each.before),
                    after=_named("DEVICE_STATE", each.after),
                    blockers=map(_blocker, each.blockers),
                )
                for each in report.targets
            ],
        }


def _named(prefix: str, member: Enum) -> Any:
    """protobuf takes an enum value by its name, which its type stubs do not know."""
    return f"{prefix}_{member.name}".lstrip("_")


def _ms(seconds: float) -> int:
    return max(0, round(seconds * 1000))


def _identity(device: DeviceStatus) -> Fields:
    return {
        "device_id": device.name,
        "kind": device.kind,
        "lifecycle": _named("LIFECYCLE", device.lifecycle),
        "health": _named("HEALTH", device.health),
        "admission_state": _named("DEVICE_STATE", device.state),
        "device_generation": device.generation,
    }


def _device(device: DeviceStatus) -> wire.DeviceSafetyState:
    facts = device.facts
    return wire.DeviceSafetyState(
        condition=_named("CONDITION", device.condition),
        snapshot_fresh=device.fresh,
        sample_age_ms=None if device.age_s is None else _ms(device.age_s),
        sample_sequence=device.sample,
        connected=_TRI_STATE[facts.connected],
        operational_ready=_TRI_STATE[facts.ready],
        quiescent=_TRI_STATE[facts.quiescent],
        motion_active=_TRI_STATE[facts.moving],
        actuator_enabled=_TRI_STATE[facts.enabled],
        emergency_stop_active=_TRI_STATE[facts.emergency_stop],
        protective_stop_active=_TRI_STATE[facts.protective_stop],
        fault_active=_TRI_STATE[facts.fault],
        blockers=map(_blocker, device.blockers),
        control_owner=device.owner,
        shadow=device.shadow,
        held=device.held,
        **_identity(device),
    )


def _blocker(blocker: Blocker) -> wire.SafetyBlocker:
    return wire.SafetyBlocker(
        reason=REASON_CODES[blocker.reason],
        scope=_named("BLOCKER_SCOPE", blocker.scope),
        recovery_requirement=_named("REQUIREMENT", blocker.remedy),
        source_id=blocker.source,
        operation_id=blocker.operation_id,
        detail=blocker.detail,
        first_seen_unix_ms=_ms(blocker.since_unix_s),
        updated_unix_ms=_ms(blocker.updated_unix_s),
    )


def _restriction(restriction: Restriction) -> wire.SafetyRestriction:
    if restriction.devices is None:
        scope = wire.SafetyScope(all_devices=True)
    else:
        scope = wire.SafetyScope(devices=wire.DeviceIdList(device_ids=restriction.devices))
    return wire.SafetyRestriction(
        name=restriction.name,
        scope=scope,
        principal=restriction.principal,
        reason=restriction.reason,
        since_unix_ms=_ms(restriction.since_unix_s),
    )
