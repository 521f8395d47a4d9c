"""What a deployment may set. It can only tighten a driver's limits, and 0 never means unlimited."""

import msgspec

from haulway.safety.driver import MAX_AGE_LIMIT_S, TIMEOUT_LIMIT_S, within


class DeviceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    shadow: bool = False  # record what its facts would refuse, and let it through
    required: bool = False  # the gate latches if this device has not reported by `start_timeout_s`
    max_age_s: float = MAX_AGE_LIMIT_S
    stop_timeout_s: float = TIMEOUT_LIMIT_S

    def __post_init__(self) -> None:
        within("max_age_s", self.max_age_s, MAX_AGE_LIMIT_S)
        within("stop_timeout_s", self.stop_timeout_s, TIMEOUT_LIMIT_S)


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    start_timeout_s: float = 2.0  # the longest wait for first reports
    stop_timeout_s: float = 60.0  # for a whole stop; each device also has its own
    recovery_timeout_s: float = 10.0
    shutdown_timeout_s: float = 5.0
    ledger_results: int = 10_000
    ledger_ids: int = 1_000_000
    event_history: int = 2_000
    devices: dict[str, DeviceSettings] = {}

    def __post_init__(self) -> None:
        for name in ("start_timeout_s", "stop_timeout_s", "recovery_timeout_s", "shutdown_timeout_s"):
            within(name, getattr(self, name), TIMEOUT_LIMIT_S)
        within("ledger_ids", self.ledger_ids, 10_000_000)
        within("ledger_results", self.ledger_results, self.ledger_ids // 2)
        within("event_history", self.event_history, 1_000_000)
