"""What the PLC drivers tell the rest of Haulway. The dispatcher listens."""

from typing import Protocol

from haulway.drivers.plugin import AlarmBell
from haulway.flow.ports import CarrierNews


class PlantNews(CarrierNews, Protocol):
    @property
    def alarms(self) -> AlarmBell: ...

    def sense(self, station: str, occupied: bool | None, tag: str | None) -> None: ...
