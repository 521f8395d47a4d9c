"""What the PLC drivers tell the rest of Haulway. The dispatcher is both."""

from typing import Protocol

from haulway.flow.ports import CarrierNews


class Alarms(Protocol):
    def sound(self, kind: str, subject: str, cause: str, remedy: str) -> None: ...

    def clear(self, kind: str, subject: str) -> None: ...


class PlantNews(CarrierNews, Protocol):
    @property
    def alarms(self) -> Alarms: ...

    def sense(self, station: str, occupied: bool | None, tag: str | None) -> None: ...
