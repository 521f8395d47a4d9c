"""The fault simulation: the control code comes through it, and code with a planted bug does not."""

import asyncio
import re
import shlex

import pytest

from haulway.apps.faults.drill import Drill
from haulway.apps.sim import read_routable_tasks
from haulway.cli.commands.sim import sim
from haulway.drivers.plc.handshake import Order, after
from haulway.drivers.plc.machine import Machine
from haulway.drivers.vda5050.handling import Attempt, Outcome
from haulway.drivers.vda5050.steering import Steering
from haulway.flow.errands import Errands
from haulway.safety.restrictions import HOLDS, Restrictions
from haulway.sim.clock import run_virtual
from haulway.site.load import load_site
from haulway.site.task_list import ListedTask
from haulway.traffic.mover import Mover
from tests.apps.rig import CAMPUS, DRILL, DRILL_TASKS

SITE = load_site(DRILL)
TASKS = read_routable_tasks(DRILL_TASKS, SITE)


def drill(seed, site=SITE, tasks=TASKS):
    async def main():
        with Drill(site, tasks, seed=seed) as simulation:
            return await simulation.run()

    outcome = run_virtual(main())
    assert outcome.succeeded, outcome
    return outcome


def test_a_sample_of_seeds_injects_every_kind_of_fault_and_delivers_every_pallet():
    async def kinds():
        with Drill(SITE, [], seed=0) as simulation:
            return {kind for kind in simulation.mishaps.kinds if not kind.startswith("vendor")}

    unseen, seed = run_virtual(kinds()), 0
    while unseen or seed < 5:
        assert seed < 40, unseen
        unseen -= drill(seed).faults.keys()
        seed += 1


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 1000, 25))
def test_a_thousand_seeds(first):
    for seed in range(first, first + 25):
        drill(seed)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(8))
def test_faults_on_the_campus(seed):
    site = load_site(CAMPUS)
    drill(seed, site, read_routable_tasks(CAMPUS.with_name("head-on.csv"), site)[:40])


@pytest.mark.parametrize("tag_is_read", [True, False])
def test_a_drop_in_doubt_ends_done_although_people_have_taken_the_pallet_away(tag_is_read):
    async def main():
        said = []
        with Drill(
            SITE, [ListedTask("T", "P", "B1_L2_01", "B1_L2_02")], seed=0, tell=said.append
        ) as simulation:
            vehicle, plant = simulation.plant.floor.vehicles["1-2-1"], simulation.plant.plant
            await simulation.until(lambda: plant.in_transfer("B1_L2_02"))
            if not tag_is_read:
                simulation.plant.hardware.sensors["B1_L2_02"].misread()
            simulation.broker.links["1-2-1"].cut()
            await simulation.until(lambda: "P" not in plant.where)
            vehicle.power_off()
            vehicle.power_on(simulation.broker.link("1-2-1"))
            await simulation.until(lambda: not simulation.dispatcher.open_tasks, 300)
            await asyncio.sleep(1)
            assert simulation.outcome().succeeded
        return "\n".join(said)

    said = run_virtual(main())
    assert "task.done T" in said
    assert bool(re.search("alarm outcome_unknown.*task.done T", said, re.DOTALL)) != tag_is_read


def resend_an_unknown_outcome(patch):
    """A command without an answer is sent again as a new one."""
    repeat = Machine._repeat

    def planted(self, channel, order, attempts):
        if order.moves_pallet and self.link.online:
            again = Order(after(order.seq), order.command, order.target)
            self.link.write(self.name, channel.frame(again, run=True))
            self._repeat_later(channel, order, attempts)
        else:
            repeat(self, channel, order, attempts)

    patch(Machine, "_repeat", planted)


def release_a_lane_early(patch):
    """The room of a vehicle that has dropped out is given to others."""
    halt = Mover.halt

    def planted(self, why):
        halt(self, why)
        if why == "is silent":
            self.remove()

    patch(Mover, "halt", planted)


def release_a_station_early(patch):
    """A drop goes ahead without waiting for its turn, or for the place to be reported free."""
    wait_of = Errands.wait_of

    def planted(self, trip):
        wait = wait_of(self, trip)
        return (
            None if wait and wait.name in ("TURN", "ROOM") and trip.stays[1].step.act.name == "DROP" else wait
        )

    patch(Errands, "wait_of", planted)


def forget_a_hold_at_a_restart(patch):
    build = Restrictions.__init__

    def planted(self, gate):
        gate.journal.disk.pop(HOLDS, None)
        build(self, gate)

    patch(Restrictions, "__init__", planted)


def take_a_broken_off_action_for_done(patch):
    patch(Attempt, "judge_at_rest", lambda self, state, cause: (Outcome.HANDLED, ""))


def send_before_the_commit(patch):
    submit = Steering.submit

    def planted(self, order):
        submit(self, order)
        self._committed(order.message)

    patch(Steering, "submit", planted)


def first_violation(seed, faults):
    async def main():
        with Drill(SITE, TASKS, seed=seed) as simulation:
            kinds, violations = simulation.mishaps.kinds, simulation.referee.violations
            simulation.mishaps.kinds = {kind: kinds[kind] for kind in kinds if re.match(faults, kind)}
            running = asyncio.create_task(simulation.run())
            while not (violations or running.done()):
                await asyncio.sleep(1)
            return violations[0] if violations else ""

    return run_virtual(main())


@pytest.mark.parametrize("narrowed", [True, pytest.param(False, marks=pytest.mark.soak)])
@pytest.mark.parametrize(
    ("plant_bug", "faults", "violation"),
    [
        (resend_an_unknown_outcome, "lost acknowledgement", "which has none|which is occupied"),
        (release_a_lane_early, "vehicle reboot", "runs into"),
        (release_a_station_early, "machine fault", "which is occupied"),
        (forget_a_hold_at_a_restart, "StopAll|crash after", "starts after its stop was confirmed"),
        (take_a_broken_off_action_for_done, "StopAll", "where it has never been"),
        (send_before_the_commit, "crash before", "latches for its own work"),
    ],
)
def test_the_checks_catch_a_planted_bug(plant_bug, faults, violation, narrowed, monkeypatch):
    """Narrowed to the faults that bring the bug out, it takes few seeds. It must also show in the whole mix."""
    plant_bug(monkeypatch.setattr)
    assert any(re.search(violation, first_violation(seed, faults if narrowed else "")) for seed in range(200))


def test_a_failure_prints_the_command_that_replays_it(monkeypatch, capsys):
    take_a_broken_off_action_for_done(monkeypatch.setattr)
    assert sim(DRILL, DRILL_TASKS, faults=True, seeds=2) == 1
    said = capsys.readouterr().err.splitlines()
    command = shlex.split(next(line for line in said if line.startswith("Replay: ")))
    assert command[1:6] == ["haulway", "sim", str(DRILL), str(DRILL_TASKS), "--seed"]
    assert command[7:] == ["--faults", "--verbose"]

    assert sim(DRILL, DRILL_TASKS, faults=True, seed=int(command[6]), verbose=True) == 1
    assert said[0].startswith("Violation at") and said[0] in capsys.readouterr().err
