"""All the fixed equipment of a site, simulated. Each part has the handles to make it fail."""

from haulway.sim.conveyor import ConveyorBody
from haulway.sim.fittings import DoorBody, StationSensor, StopContact
from haulway.sim.lift import LiftBody
from haulway.sim.plant import Move, Plant


class Hardware:
    def __init__(self, plant: Plant) -> None:
        site = plant.site
        self.plant = plant
        self.lifts = {name: LiftBody(plant, lift) for name, lift in site.lifts.items()}
        self.conveyors = {name: ConveyorBody(plant, conveyor) for name, conveyor in site.conveyors.items()}
        self.doors = {name: DoorBody(plant, door) for name, door in site.doors.items()}
        self.stop_contacts = {contact.name: StopContact(contact.name) for contact in site.stop_inputs}
        self.sensors = {
            name: StationSensor(plant, name)
            for name, station in site.stations.items()
            if station.sensing != "none"
        }
        plant.on_move.append(self._sense)

    def _sense(self, move: Move) -> None:
        for place in (move.source, move.destination):
            if place in self.sensors:
                self.sensors[place].read()
