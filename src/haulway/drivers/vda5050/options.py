"""The `options` table of a VDA 5050 fleet in the site file."""

from typing import Annotated

import msgspec
from msgspec import Meta

from haulway.errors import InputError
from haulway.site.model import Fleet


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    interface: Annotated[str, Meta(pattern=r"^[^+#$\x00-\x1f]+(?![\s\S])")] | None = None  # first topic level
    silent_after_s: Annotated[float, Meta(ge=0.5, le=120)] = 5.0  # it is asked for a state well before
    stop_timeout_s: Annotated[float, Meta(ge=1, le=600)] = 20.0  # from cancelOrder to proof of standstill
    position_tolerance_m: Annotated[float, Meta(ge=0.01, le=10)] = 0.5  # off its node by more, it has moved
    stops_on_nodes: bool = False  # also after a cancel; matters only for vehicles that report no position
    horizon_nodes: Annotated[int, Meta(ge=0, le=100)] = 2


def options_of(fleet: Fleet) -> Options:
    try:
        return msgspec.convert(fleet.options, Options)
    except msgspec.ValidationError as error:
        known = ", ".join(Options.__struct_fields__)
        raise InputError(f"fleet {fleet.name!r}: options: {error}; the options are {known}") from None
