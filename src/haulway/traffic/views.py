"""Vehicles and closed lanes as operators see them. Places are in the site's frame, in metres and radians."""

import msgspec


class VehicleView(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    serial: str
    fleet: str
    online: bool  # if not, all that it reported is as it last was
    available: bool  # it can work now
    map: str | None  # None, as are x, y and theta, if it has reported no place or was confirmed gone
    x: float | None
    y: float | None
    theta: float | None
    speed_m_s: float | None
    driving: bool
    loaded: bool | None
    pallet: str | None
    battery_percent: float | None
    charging: bool
    paused: bool
    mode: str | None  # VDA 5050's operating mode, in lower case
    node: str | None  # the last one that it passed
    base: list[str]  # the nodes ahead that are reserved for it
    horizon: list[str]  # the next nodes of its plan, which may change
    goal: str | None  # the station or node that it is heading for
    doing: str  # pick, drop, drive, charge, wait, idle, halted or gone
    waiting_for: str | None  # a sentence; None while nothing holds it up
    errors: list[str]
    heard_s_ago: float | None


class MessageView(msgspec.Struct, frozen=True, kw_only=True):
    at_unix_s: float
    topic: str
    to_vehicle: bool
    payload: str  # cut off after 16 kB
    fault: str | None  # why it was not sent, or not used


class ClosureView(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    edges: list[str]
    nodes: list[str]
