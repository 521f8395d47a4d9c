"""Where the on-board PLC keeps each signal: a default map, of which a config may change any line.

The default inputs lie in one run of registers, so a scan is one request. Stop inputs are inverted there (1
is all clear), so that a PLC whose memory is blank stops the vehicle.
"""

from typing import Annotated

from msgspec import Meta, field

from haulway.errors import InputError
from haulway.site.plc import Plc as LinkSettings
from haulway.site.plc import WireType
from haulway.site.plc_addresses import READ_ONLY_AREAS, Endpoint, Kind, Signal, locate, parse_endpoint
from haulway.site.problems import suggestion
from haulway.site.sections import Name, Section
from haulway.vehicle.plc import Output

DEVICE = "on-board"
STOP_INPUTS = ("emergency", "bumper", "front_field", "back_field", "front_tim_field", "stop_button")
_WORDS = (
    (*STOP_INPUTS, "start_button", "reset_button", "switch_automatic", "switch_manual", "switch_service"),
    (
        *(
            "left_motor_ready",
            "right_motor_ready",
            "lift_motor_ready",
            "lifted_up",
            "lifted_down",
            "lift_home",
        ),
        *("has_load", "charger_enabled", "charging", "muted_base", "muted_load"),
    ),
    tuple(
        f"handle_{name}"
        for name in (
            *("signal", "emergency", "mode_button", "forward", "backward", "left", "right"),
            *("lift_up", "lift_down", "rotate_left", "rotate_right"),
        )
    ),
)
NUMBER_INPUTS = (
    "safety_speed",
    "table_deg",
    "battery_percent",
    "handle_mode",
    "handle_speed_percent",
    "heartbeat",
)
NUMBER_OUTPUTS = (
    Output.SYSTEM_STATE,
    Output.OPERATION_STATE,
    Output.ASK_HANDLE_MODE,
    Output.TABLE_TARGET_DEG,
)
INPUTS = {
    **{
        name: f"{'!' if name.removeprefix('handle_') in STOP_INPUTS else ''}hr:{word}.{bit}"
        for word, names in enumerate(_WORDS)
        for bit, name in enumerate(names)
    },
    **{name: f"hr:{word}" for word, name in enumerate(NUMBER_INPUTS, len(_WORDS))},
}
OUTPUTS = {str(name): f"hr:{word}" for word, name in enumerate((*Output, "host_heartbeat"), 100)}


class PlcConfig(Section, frozen=True, kw_only=True):
    """An input is an address, with ! before it if 0 means true, or a constant if it is not wired."""

    url: Name
    unit: Annotated[int, Meta(ge=0, le=255)] = 1
    scan_ms: Annotated[int, Meta(ge=10, le=200)] = 50
    timeout_s: Annotated[float, Meta(ge=0.1, le=2)] = 0.3  # for a reply, and for a change of its heartbeat
    max_gap_bytes: Annotated[int, Meta(ge=0, le=250)] = 0
    inputs: dict[str, str | bool | int] = field(default_factory=dict)
    outputs: dict[str, str | bool] = field(default_factory=dict)  # false: not wired


def read_link(config: PlcConfig) -> tuple[LinkSettings, Endpoint]:
    """Raises InputError."""
    try:
        endpoint = parse_endpoint(config.url)
    except ValueError as error:
        raise InputError(f"[plc] url: {error}") from None
    if endpoint.protocol != "modbus":
        raise InputError("[plc] url: the on-board PLC speaks Modbus TCP")
    settings = LinkSettings(
        name=DEVICE,
        unit=config.unit,
        scan_ms=config.scan_ms,
        timeout_s=config.timeout_s,
        max_gap_bytes=config.max_gap_bytes,
    )
    return settings, endpoint


def read_map(config: PlcConfig) -> tuple[list[Signal], dict[str, int]]:
    """The wired signals, and the values of the inputs that are not. Raises InputError."""
    signals, constants = [], {}
    for table, defaults, given in (("inputs", INPUTS, config.inputs), ("outputs", OUTPUTS, config.outputs)):
        for name, address in {**defaults, **given}.items():
            try:
                if name not in defaults:
                    raise ValueError(f"unknown signal{suggestion(name, defaults)}")
                if isinstance(address, str):
                    signals.append(_signal(name, address, table == "outputs"))
                    _check_overlap(signals)
                elif name == "emergency" or (table == "outputs" and address):
                    raise ValueError("it needs an address")
                elif table == "inputs":
                    constants[name] = address
            except ValueError as error:
                raise InputError(f"[plc.{table}] {name}: {error}") from None
    return signals, constants


def _signal(name: str, typed: str, output: bool) -> Signal:
    kind: Kind = "number" if name in (*NUMBER_INPUTS, *NUMBER_OUTPUTS, "host_heartbeat") else "bit"
    address = typed.strip().removeprefix("!")
    invert = address != typed.strip()
    if invert and kind == "number":
        raise ValueError("a number cannot be inverted")
    wire: WireType | None = "i16" if name.endswith("_deg") else None
    at = locate("modbus", address, kind, wire)
    if output and at.area in READ_ONLY_AREAS:
        raise ValueError(f"{address} cannot be written")
    return Signal(DEVICE, name, kind, output, address, at, invert)


def _check_overlap(signals: list[Signal]) -> None:
    """Two inputs may read one contact, but an output must not overwrite anything."""
    *others, new = signals
    for other in others:
        same_word = (other.at.area, other.at.offset) == (new.at.area, new.at.offset)
        if new.output and same_word and (None in (other.at.bit, new.at.bit) or other.at.bit == new.at.bit):
            raise ValueError(f"{new.address} is also the address of {other.name}")
