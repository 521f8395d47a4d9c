"""Simulated pallets for a site in which only some devices are simulated.

A simulated carrier needs something to pick, and a simulated sensor something to see. Where a real device has
the pallet, the plant cannot know where it is, so there, and only there, it takes the task's word for it.
"""

from haulway.flow.tasks import Task
from haulway.sim.people import People
from haulway.sim.plant import Plant


class StandIns:
    def __init__(self, plant: Plant, people: People) -> None:
        site = plant.site
        self._plant, self._people = plant, people
        self._simulated = {
            name
            for group in (site.stations, site.vehicles, site.lifts, site.conveyors, site.vendor_fleets)
            for name, device in group.items()
            if device.simulated
        }
        self._seen: dict[str, tuple[str | None, str]] = {}  # by open task: its location and destination

    def follow(self, task: Task) -> None:
        """Call for each open task at the start, and whenever one is saved."""
        self._plant.loop.call_soon(
            self._follow, task.id, task.pallet, task.source, task.destination, task.location, task.ended
        )

    def _follow(
        self, task_id: str, pallet: str, source: str, destination: str, location: str | None, ended: bool
    ) -> None:
        before = self._seen.pop(task_id, None)
        if ended:
            if before:
                self._people.withdraw(pallet)
                self._put(pallet, None)
            return
        self._seen[task_id] = location, destination
        if before is None and location is None and source in self._simulated:
            self._people.expect(pallet, source, destination)
        elif before is None:
            self._people.look_out_for(pallet, source, destination)
        elif before[1] != destination:
            self._people.redirect(pallet, destination)
        if location is not None and (before is None or before[0] != location):
            site = self._plant.site
            is_place = location in site.stations or (
                location in self._simulated and location not in site.vendor_fleets
            )
            came_for_real = before is None or (before[0] or source) not in self._simulated
            if (
                location not in self._simulated
                or (came_for_real and location in self._plant.site.stations)
                or not before
            ):
                self._put(pallet, location if is_place else None)

    def _put(self, pallet: str, place: str | None) -> None:
        plant = self._plant
        here = plant.where.get(pallet)
        if here == place or (here and plant.in_transfer(here)):
            return
        if place and plant.has_room(place):
            plant.put_by_hand(pallet, place)
        elif here:
            plant.take_by_hand(pallet)
