"""Each row of the transition tables, on the chart alone and then through the inputs that really cause it."""

import asyncio

import pytest

from haulway.sim.agv_parts import READY
from haulway.vehicle.modes import HandleMode
from haulway.vehicle.plc import Output, Signals, SystemState
from haulway.vehicle.ports import Fault
from haulway.vehicle.statechart import LINEAGE, SYSTEM_STATE, Event, State, Statechart
from tests.vehicle.rig import V3, Rig, WheeledRig, action, order, rig, virtual, wheeled

# Written out, so that it does not follow a slip in the code's tables.
ROWS = [
    tuple(row.split())
    for row in """
    System EnterAuto Auto
    System EnterManual Manual
    System EnterService Service
    System RemoteOverride Remote_Override
    System EnterStop Stop
    System EnterFault Fault
    Auto EnterManual Manual
    Auto EnterService Service
    Auto RemoteOverride Remote_Override
    Auto EnterStop Stop
    Auto EnterFault Fault
    Manual EnterAuto Auto
    Manual EnterService Service
    Manual RemoteOverride Remote_Override
    Manual EnterStop Stop
    Manual EnterFault Fault
    Service EnterAuto Auto
    Service EnterManual Manual
    Service RemoteOverride Remote_Override
    Service EnterStop Stop
    Service EnterFault Fault
    Remote_Override EnterAuto Auto
    Remote_Override EnterManual Manual
    Remote_Override EnterService Service
    Remote_Override EnterStop Stop
    Remote_Override EnterFault Fault
    Stop ReleaseStop System
    Stop EnterFault Fault
    Fault ExitFault System
    Initializing InitializeCompleted Standby
    Initializing EnterFault Fault
    Standby Shutdown Shutting_Down
    Shutting_Down ShutdownCompleted Standby
    Idle StartExecution Executing
    Executing PauseExecution Paused
    Executing CancelExecution Canceling
    Executing CompleteExecution Idle
    Paused ResumeExecution Executing
    Paused CancelExecution Canceling
    Canceling CompleteExecution Idle
    Recovering CompleteRecovery Idle
    Moving StartACT ACT
    Moving CompleteMoving Idle
    ACT StartMoving Moving
    ACT CompleteACT Idle
    Docking CompleteDocking Docked
    Docked StartCharging Charging
    Docked StartUndocking Undocking
    Docked StartLoading Loading
    Docked StartUnloading Unloading
    Charging CompleteCharging Docked
    Undocking CompleteUndocking Docking
    Loading CompleteLoading Docked
    Unloading CompleteUnloading Docked
    TechAction CompleteTechAction Docked
    """.strip().splitlines()
]
each_row = pytest.mark.parametrize(("source", "event", "target"), ROWS)


def chart_in(leaf, entries=None, exits=None):
    chart = Statechart(entries or {}, exits or {}, lambda *_: None)
    chart.leaf, chart.active = leaf, LINEAGE[leaf]
    return chart


@each_row
def test_a_row_holds_from_every_state_within_its_source(source, event, target):
    leaves = [leaf for leaf in SYSTEM_STATE if source in LINEAGE[leaf]]
    assert leaves
    for leaf in leaves:
        chart = chart_in(leaf)
        chart.fire(Event(event))
        assert target in chart.active


async def put_in(r, state):
    if state == "Stop":
        r.plc.change(emergency=True)
    elif state == "Fault":
        r.plc.change(lifted_up=True, lifted_down=True)
    elif state == "Remote_Override":
        r.radio.set(mode=HandleMode.OVERRIDE)
    else:
        r.plc.switch({"Auto": "automatic"}.get(state, state.lower()))
        r.radio.set(mode=HandleMode.DEFAULT)
    await r.wait(0.1)


async def between_modes(source, target):
    r = await wheeled()
    await put_in(r, "Auto" if source == "System" else source)
    if source == "System":  # it is passed through after a stop, or after a fault
        await put_in(r, "Fault" if target == "Stop" else "Stop")
        r.plc.update(READY)
        if target == "Fault":
            return await without_plc()
        await put_in(r, "Auto" if target == "Stop" else target)
        await r.leave_fault()
    elif target == "System":
        r.plc.update(READY)
        await r.leave_fault()
    else:
        await put_in(r, target)
    return r


async def without_plc():
    r = Rig()
    r.plc.signals = Signals()
    await r.start()
    await r.wait(61)
    return r


async def shut_down_before_the_plc_answers():
    r = Rig()
    r.plc.signals = Signals()
    await r.start()
    await r.vehicle.shutdown()
    await r.vehicle.shutdown()
    return r


async def a_working_day():
    r = await rig()
    work = {1: [action("pick")], 2: [action("rotate", angle=1), action("drop")], 3: [action("startCharging")]}
    await r.send(order([0, 2, 4, 6, 8], actions=work))
    await r.finish()
    await r.send(order([8], name="o2", actions={0: [action("example", duration=0), action("pick")]}))
    await r.finish()
    for number, steps in enumerate(
        (["startPause", "stopPause", "cancelOrder"], ["startPause", "cancelOrder"])
    ):
        await r.send(order([r.pose.x, 90], name=f"long{number}"))
        for step in steps:
            await r.wait(1)
            await r.instant(step)
        await r.finish()
    await r.instant("stopPause")
    await r.send(order([r.pose.x, 90], name="cleared"))
    r.plc.switch("manual")
    r.plc.switch("automatic")
    r.vehicle.failed(Fault.DRIVER, "under test")
    await r.leave_fault()
    return r


@each_row
@virtual
async def test_a_row_is_reached_through_real_inputs(source, event, target):
    if event.startswith("Shutdown"):
        r = await shut_down_before_the_plc_answers()
    elif (source, target) == ("Initializing", "Fault"):
        r = await without_plc()
    elif len(LINEAGE[State(source)]) == 1:
        r = await between_modes(source, target)
    else:
        r = await a_working_day()
    leaves = [State.INITIALIZING, *(leaf for _, _, leaf in r.vehicle.events)]
    steps = zip(leaves, r.vehicle.events, strict=False)
    assert any(
        source in LINEAGE[before] and fired == event and target in LINEAGE[after]
        for before, (_, fired, after) in steps
    ), list(r.vehicle.events)


def test_there_are_24_states():
    assert {name for row in ROWS for name in row[::2]} == set(State)
    assert len(State) == 24


def test_an_event_without_a_transition_raises_and_changes_nothing():
    for leaf in (State.STOP, State.FAULT):
        for event in ("EnterAuto", "EnterManual", "EnterService", "RemoteOverride", "StartExecution"):
            chart = chart_in(leaf)
            with pytest.raises(LookupError):
                chart.fire(Event(event))
            assert chart.leaf is leaf


def test_states_are_left_upwards_and_entered_downwards_back_to_the_remembered_leaf():
    log = []
    entries = {state: lambda state=state: log.append(f"+{state}") for state in State}
    exits = {state: lambda state=state: log.append(f"-{state}") for state in State}
    chart = chart_in(State.LOADING, entries, exits)
    chart.fire(Event.ENTER_MANUAL)
    chart.fire(Event.ENTER_AUTO)
    assert " ".join(log) == "-Loading -ACT -Executing -Auto +Manual -Manual +Auto +Executing +ACT +Loading"


def test_a_new_order_does_not_begin_where_the_last_one_ended():
    chart = chart_in(State.LOADING)
    chart.fire(Event.COMPLETE_EXECUTION)
    chart.fire(Event.START_EXECUTION)
    assert chart.leaf is State.MOVING


@virtual
async def test_the_plc_is_told_each_state():
    r, shown = WheeledRig(V3), {}
    await r.start()

    async def watch():
        while True:
            shown[r.leaf] = SystemState(r.plc.outputs[Output.SYSTEM_STATE]).name
            await asyncio.sleep(0.02)

    watching = asyncio.create_task(watch())
    work = [action("dockTo", x=2.3, y=0), action("pick"), action("liftRotate", angle=1), action("drop")]
    await r.send(order([0, 2, 3], base=1, actions={1: work}))
    await r.outcome(work[-1])
    await r.outcome(await r.instant("startCharging"))
    await r.wait(0.1)
    await r.send(order([2, 0], first=1, update=1))
    await r.finish()
    for state in ("Manual", "Service", "Remote_Override", "Stop", "Fault"):
        await put_in(r, state)
    watching.cancel()
    assert shown == {
        "Idle": "IDLE",
        **dict.fromkeys(("Moving", "Loading", "Unloading", "TechAction"), "PROCESSING"),
        **dict.fromkeys(("Docking", "Docked", "Undocking"), "DOCKING"),
        "Charging": "CHARGING",
        "Manual": "MANUAL",
        "Service": "MAINTENANCE",
        "Remote_Override": "OVERRIDE",
        "Stop": "PAUSED",
        "Fault": "ERROR",
    }
