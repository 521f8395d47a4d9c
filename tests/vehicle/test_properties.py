"""Whatever comes in, in whatever order: it stands when it must, keeps to its base, and can work again."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from haulway.sim.agv_parts import READY
from haulway.vehicle.config import MAX_MESSAGE_BYTES
from haulway.vehicle.manual import Reading
from haulway.vehicle.plc import Signals
from haulway.vehicle.ports import Fault
from tests.vehicle.rig import VERSIONS, Rig, WheeledRig, action, each_version, order, virtual

STEP_S = 0.1
WORK = {
    "pick": {},
    "drop": {},
    "startCharging": {},
    "stopCharging": {},
    "example": {},
    "liftRotate": {"angle": 1},
    "rotate": {"angle": 0},
}
REQUESTS = ("startPause", "stopPause", "cancelOrder", "stateRequest", "mutedBaseOn", *WORK)
HAZARDS = ("emergency", "bumper", "front_field", "back_field", "front_tim_field", "stop_button")


def inputs(kind, *choices):
    return st.tuples(st.just(kind), *(st.sampled_from(each) for each in choices))


INPUTS = st.one_of(
    inputs("extend", (0, 0.01, 0.5, 3), (1, 2, 3), (None, *WORK)),
    inputs("new_order", (0.5, 3), (0, 1, 3), (None, *WORK)),
    inputs("instant", REQUESTS),
    inputs("instant", ("startHibernation", "stopHibernation", "stopHibernation")),
    inputs("replay", range(8)),
    inputs("signal", (*HAZARDS, "linked", "start_button", "left_motor_ready"), (False, True)),
    inputs("switch", ("automatic", "manual", "service")),
    inputs("handle", ("signal", "emergency", "forward", "backward", "mode"), (0, 1, 2)),
    inputs("upset", ("fault", "radio", "bumper", "slow")),
    inputs("mend"),
    inputs("mend"),
)
SEQUENCES = st.lists(st.tuples(INPUTS, st.sampled_from((0, 0, 0.03, 0.5, 2, 5))), min_size=8, max_size=30)


class World:
    """It plays fleet control, the PLC and the people, and judges from the pose alone."""

    def __init__(self, r):
        self.r, self.sent = r, []
        self.name, self.update, self.index, self.x = "", 0, 0, 0.0  # of the last released node
        self.limit_m = 0.0  # the farthest that anything has allowed the vehicle to go

    async def publish(self, topic, message):
        self.sent.append((topic, self.r.stamp(message)))
        await self.r.raw(*self.sent[-1])

    async def new_order(self, step_m, count, work):
        await self.release(f"o{len(self.sent)}", 0, 0, self.r.pose.x, step_m, count, work)

    async def extend(self, step_m, count, work):
        if self.name:
            await self.release(self.name, self.update + 1, self.index, self.x, step_m, count, work)

    async def release(self, name, update, first, x, step_m, count, work):
        points, base = [x + step_m * step for step in range(count + 3)], first + count
        actions = {base: [action(work, **WORK[work])]} if work else {}
        await self.publish(
            "order", order(points, name=name, update=update, first=first, base=base, actions=actions)
        )
        execution = self.r.vehicle.execution
        if (execution.order_id, execution.update_id) == (name, update):
            self.name, self.update, self.index, self.x = name, update, base, points[count]
            self.limit_m = max(self.x, self.r.pose.x)
        else:
            self.sent.pop()

    async def instant(self, kind):
        await self.publish("instantActions", {"actions": [action(kind, "NONE", **WORK.get(kind, {}))]})

    async def replay(self, number):
        if self.sent:
            await self.r.raw(*self.sent[number % len(self.sent)])

    async def signal(self, name, value):
        self.r.plc.update(Signals()) if name == "linked" else self.r.plc.change(**{name: value})

    async def switch(self, position):
        self.r.plc.switch(position)

    async def handle(self, key, value):
        if isinstance(self.r, WheeledRig):
            self.r.radio.set(**{key: value if key == "mode" else bool(value)})

    async def upset(self, how):
        r = self.r
        {
            "fault": lambda: r.vehicle.failed(Fault.DRIVER, "under test"),
            "radio": r.link.cut,
            "bumper": lambda: r.plc.press("bumper"),
            "slow": lambda: r.plc.change(safety_speed=0),
        }[how]()

    async def mend(self):
        r = self.r
        r.link.mend()
        r.plc.update(READY)
        if isinstance(r, WheeledRig):
            r.radio.reading = Reading(signal=True, speed_percent=100)
            await self.watch(0.06)
        r.plc.press("reset_button")
        r.plc.press("start_button")

    async def watch(self, seconds):
        r = self.r
        for _ in range(max(1, round(seconds / STEP_S))):
            before, leaf, fired, signals = r.pose, r.leaf, r.vehicle.chart.fired, r.plc.signals
            asleep = r.vehicle.modes.hibernating
            await r.wait(min(seconds, STEP_S))
            stopped = (asleep or leaf in ("Stop", "Fault")) and r.vehicle.chart.fired == fired
            if stopped or not signals.linked or any(getattr(signals, name) for name in HAZARDS):
                assert r.pose == before, f"it moved in {leaf}"
            if isinstance(r, WheeledRig) and r.radio.reading.forward and r.vehicle.chart.active[0] != "Auto":
                self.limit_m = max(self.limit_m, r.pose.x + 0.6)  # a person drives, and it has to brake
            assert r.pose.x <= self.limit_m + 0.005, "it passed its base"


async def live_through(body, version, sequence):
    r = await body(version).start()
    world = World(r)
    await world.new_order(3, 1, None)
    for (kind, *arguments), wait_s in sequence:
        await getattr(world, kind)(*arguments)
        await world.watch(wait_s)
    await world.mend()
    await r.instant("stopHibernation")
    await world.watch(3)
    await r.outcome(await r.instant("cancelOrder"))
    await r.instant("stopPause")
    x = r.pose.x
    await r.send(order([x, x + 1], name="last"))
    await r.finish()
    assert r.is_at(x + 1), r.state
    ended = {}
    for state in r.states:
        for each in state["actionStates"]:
            status = ended.get(each["actionId"], each["actionStatus"])
            assert status == each["actionStatus"], "an action's end is final"
            if status in ("FINISHED", "FAILED") and each["actionType"] in WORK:
                ended[each["actionId"]] = status


@pytest.mark.parametrize("body", [Rig, WheeledRig])
@given(version=st.sampled_from(VERSIONS), sequence=SEQUENCES)
def test_it_never_moves_in_stop_or_fault_and_never_passes_its_base(body, version, sequence):
    virtual(live_through)(body, version, sequence)


@pytest.mark.soak
@pytest.mark.parametrize("body", [Rig, WheeledRig])
@settings(max_examples=1500)
@given(version=st.sampled_from(VERSIONS), sequence=SEQUENCES)
def test_the_same_over_many_more_sequences(body, version, sequence):
    virtual(live_through)(body, version, sequence)


async def course(version, noise):
    """Drives one order. Returns its course, with all that `noise` gives sent again each half second."""
    r = await Rig(version).start()
    pick, drop = (action(kind) | {"actionId": kind} for kind in ("pick", "drop"))
    earlier = [
        ("order", order([0, 9], name="old")),
        ("instantActions", {"actions": [action("cancelOrder", "NONE")]}),
        ("instantActions", {"actions": [action("startPause", "NONE")]}),
        ("instantActions", {"actions": [action("stopPause", "NONE")]}),
        ("order", order([0, 2, 4], base=1)),
        ("order", order([2, 4, 6], first=1, update=1, base=2, actions={2: [pick]})),
        ("order", order([4, 6], first=2, update=2, actions={3: [drop]})),
    ]
    sent = []
    for topic, message in earlier:
        sent.append((topic, r.stamp(message)))
        await r.raw(*sent[-1])
    track, messages = [], noise(r, sent)
    for _ in range(40):
        for topic, payload in messages:
            r.master.publish(r.prefix + topic, payload)
        await r.wait(0.5)
        state = r.state
        track.append((r.pose, r.status(pick), r.status(drop), state["orderUpdateId"], state["nodeStates"]))
    assert r.is_at(6) and r.status(drop) == "FINISHED"
    return track


def undisturbed(version, noise):
    return virtual(course)(version, noise) == virtual(course)(version, lambda r, sent: [])


GARBAGE = [
    b"",
    b"null",
    b"[]",
    b"{}",
    b"\xff\xfe{\x00",
    b'{"orderId": "\xff"}',
    b'{"orderId": "o1", "orderUpdateId": 1e999}',
    b'{"x":' * 20_000,
    b" " * (MAX_MESSAGE_BYTES + 1),
]


@each_version
def test_garbage_and_oversized_messages_do_not_disturb_the_order(version):
    def noise(r, _sent):
        update = r.stamp(order([6, 7], first=3, update=3))
        cancel = r.stamp({"actions": [action("cancelOrder", "NONE")]})
        spoilt = [
            update.replace(b'"x": 7', b'"x": NaN'),
            update.replace(b'"x": 7', b'"x": 1e300'),
            update.replace(b'"n4"', b'"%s"' % (b"n" * 300)),
            update[:-1],
            update + b" " * MAX_MESSAGE_BYTES,
            cancel.replace(b"agv-1", b"agv-2"),
            cancel.replace(version.encode(), b"1.1.0"),
            r.stamp({"actions": [action("cancelOrder", "NONE")] * 33}),
        ]
        return [(topic, payload) for topic in ("order", "instantActions") for payload in GARBAGE + spoilt]

    assert undisturbed(version, noise)


@settings(max_examples=10)
@given(version=st.sampled_from(VERSIONS), numbers=st.lists(st.integers(0, 6), min_size=1, max_size=7))
def test_earlier_messages_that_come_again_in_any_order_do_not_disturb_it(version, numbers):
    assert undisturbed(version, lambda r, sent: [sent[number] for number in numbers])


@virtual
async def test_a_pause_or_its_end_that_was_overtaken_is_not_obeyed():
    r = await Rig().start()
    await r.send(order([0, 100]))
    for late, in_time, paused in (("stopPause", "startPause", True), ("startPause", "stopPause", False)):
        overtaken = r.stamp({"actions": [action(late, "NONE")]})
        await r.wait(1)
        await r.instant(in_time)
        await r.raw("instantActions", overtaken)
        assert r.state["paused"] == paused


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def places(part):
    for key, value in part.items() if isinstance(part, dict) else enumerate(part):
        yield part, key
        if isinstance(value, dict | list):
            yield from places(value)


@settings(max_examples=150)
@given(version=st.sampled_from(VERSIONS), place=st.integers(0, 999), value=VALUES)
@virtual
async def test_an_order_with_any_value_anywhere_is_taken_or_rejected_but_always_answered(
    version, place, value
):
    r = await Rig(version).start()
    curve = {
        "degree": 2,
        "knotVector": [0, 0, 0, 1, 1, 1],
        "controlPoints": [{"x": x, "y": 0, "weight": 1} for x in (0, 1, 2)],
    }
    edge = {"trajectory": curve, "maxSpeed": 1, "orientation": 0}
    message = json.loads(r.stamp(order([0, 2], actions={1: [action("rotate", angle=1)]}, edges={1: edge})))
    every = list(places(message))
    part, key = every[place % len(every)]
    part[key] = value
    await r.raw("order", json.dumps(message).encode())
    assert bool(r.state["orderId"]) != bool(r.errors)
    await r.wait(10)
