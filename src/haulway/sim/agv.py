"""One simulated vehicle of a site: the real controller on a simulated body."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from haulway.clock import loop_speed
from haulway.sim.agv_body import SimulatedBody
from haulway.sim.agv_parts import (
    CONFIRMATIONS,
    SimulatedBattery,
    SimulatedForks,
    SimulatedPlc,
    SimulatedScanner,
    World,
)
from haulway.site.sections import Fleet
from haulway.vehicle.config import Build, ControllerConfig, Motion
from haulway.vehicle.controller import Controller
from haulway.vehicle.jobs import ActionKind
from haulway.vehicle.ports import Cargo, Hardware, Pose
from haulway.vehicle.reporter import FleetLink

PALLET_WAIT_S = 120  # how long a pick waits for its pallet, or a drop for room


class SimulatedVehicle:
    def __init__(
        self,
        fleet: Fleet,
        serial: str,
        pose: Pose,
        link: FleetLink,
        world: World,
        *,
        wall_s: Callable[[], float] = time.time,
        node_id: str = "",
        more_actions: Sequence[ActionKind] = (),
    ) -> None:
        """Needs a running loop. `node_id` is the node at `pose`."""
        self.serial = serial
        config = ControllerConfig(
            manufacturer=fleet.manufacturer,
            serial=serial,
            vda="2.0.0" if fleet.dialect == "vda-5050-lib" else fleet.version,
            visualization_period_s=0,
            build=Build(series=fleet.name, length_m=fleet.length_m, width_m=fleet.width_m),
            motion=Motion(
                speed_m_s=fleet.speed_m_s,
                acceleration_m_s2=fleet.acceleration_m_s2,
                turn_deg_s=fleet.turn_deg_s,
            ),
            timeouts_s={"pick": fleet.pick_s + PALLET_WAIT_S, "drop": fleet.drop_s + PALLET_WAIT_S},
        )
        percent = next((each.battery_percent for each in fleet.vehicles if each.serial == serial), 100.0)
        self.body = SimulatedBody(config.motion, pose)
        self.plc = SimulatedPlc()
        self.battery = SimulatedBattery(fleet.battery, percent, self.plc)
        self.forks = SimulatedForks(serial, self.body, world, fleet.pick_s, fleet.drop_s)
        hardware = Hardware(
            navigation=self.body,
            power=self.body,
            plc=self.plc,
            battery=self.battery,
            load_handler=self.forks,
            scanner=SimulatedScanner(self.body),
        )
        self._boot = partial(Controller, config, hardware, more_actions=more_actions, wall_s=wall_s)
        self.controller = self._boot(link)
        self.controller.execution.set_last_node(node_id, pose)
        self.body.watchers.append(self.battery.set_driving)
        self.battery.on_change = lambda: self.controller.review()

    def start(self) -> None:
        self.controller.start(link_slowness=loop_speed())

    def close(self) -> None:
        self.controller.close()
        self.battery.close()

    def power_off(self) -> None:
        """It stops dead, a transfer is broken off, and the broker sends its will."""
        self.controller.close()
        self.body.hold(True)
        self.body.abandon()
        for output in CONFIRMATIONS:
            self.plc.set(output, False)

    def power_on(self, link: FleetLink) -> None:
        """After `power_off`: a new controller that knows no order and no node. Pose and load are kept."""
        self.controller = self._boot(link)
        self.start()

    def set_load(self, pallet: str | None) -> None:
        """A person puts a pallet on it, or takes one off."""
        self.forks.loads = () if pallet is None else (Cargo(pallet),)
        self.controller.settle()

    def press_estop(self) -> None:
        self.plc.change(emergency=True)

    def release_estop(self) -> None:
        self.plc.change(emergency=False)

    def press_start(self) -> None:
        self.plc.press("start_button")
