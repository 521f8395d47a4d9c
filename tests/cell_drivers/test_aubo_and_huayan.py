"""What is particular to each controller. The bytes are as in the makers' SDKs, not as in our simulators."""

import asyncio
import json
import math
import random
from itertools import pairwise

import pytest

from haulway.cell.arm import MoveJoints, MoveLinear, PowerOn, read_io
from haulway.cell.orders import ResetFault
from haulway.cell.ports import Pose
from haulway.cell.streams import teleoperate
from haulway.drivers.aubo.wire import Code, read_text
from haulway.drivers.huayan.wire import Fsm
from haulway.drivers.tcp.link import TcpLink
from haulway.errors import InputError, RefusedError
from haulway.safety import DeviceState, Execution, Reason
from tests.cell_drivers.rigs import Aubo, Huayan, benched, build, run_on
from tests.site.test_fuzz import damaged

NEAR = [0.1, 0, 0, 0, 0, -0.05]


@pytest.fixture
def sent(monkeypatch):
    requests, ask = [], TcpLink.ask

    def recording(link, request, *others, **options):
        requests.append(request)
        return ask(link, request, *others, **options)

    monkeypatch.setattr(TcpLink, "ask", recording)
    return requests


@benched(Aubo)
async def test_aubo_gets_the_acceleration_before_the_speed(bench, sent):
    await bench.do(PowerOn(), MoveJoints(NEAR, 2, 20))
    (move,) = [json.loads(each) for each in sent if b"moveJoint" in each]
    assert (move["jsonrpc"], move["method"]) == ("2.0", "rob1.MotionControl.moveJoint")
    assert move["params"] == [NEAR, 20, 2, 0, 0]


def test_json_texts_are_told_apart_however_they_arrive():
    async def main():
        reader = asyncio.StreamReader()
        for byte in b'{"id":1,"error":{"message":"a } \\" b"}}\r\n{"id":2,"result":[0.5]}':
            asyncio.get_running_loop().call_soon(reader.feed_data, bytes([byte]))
        return [(await read_text(reader))["id"] for _ in range(2)]

    assert asyncio.run(main()) == [1, 2]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (Code.BUSY, Reason.BACKPRESSURE),
        (-Code.BAD_STATE, Reason.DEVICE_NOT_READY),
        (-Code.INVALID_ARGUMENT, Reason.INVALID_ARGUMENT),
        (-Code.TIMEOUT, Reason.OUTCOME_UNKNOWN),
        (77, Reason.OUTCOME_UNKNOWN),
        (Code.OK, Reason.OUTCOME_UNKNOWN),  # and then no sign of the move
    ],
)
@benched(Aubo)
async def test_only_a_code_that_proves_it_says_that_a_move_was_not_taken(bench, code, reason):
    await bench.do(PowerOn())
    bench.simulator.codes["moveJoint"] = code
    assert await bench.refusal(MoveJoints(NEAR)) is reason
    assert (bench.device.state is DeviceState.QUARANTINED) == (reason is Reason.OUTCOME_UNKNOWN)


@benched(Aubo)
async def test_a_move_that_a_stop_drops_before_it_shows_leaves_no_doubt(bench):
    await bench.do(PowerOn())
    bench.simulator.plan_s = 60
    moving = bench.begin(MoveJoints(NEAR))
    await bench.until(lambda: "moveJoint" in bench.simulator.heard, "sent")
    assert (await bench.gate.stop_all()).proved
    assert ((await moving).execution, bench.device.state) == (Execution.CANCELED, DeviceState.OPEN)


@benched(Aubo)
async def test_a_stop_ends_a_program_and_asks_again_while_the_controller_is_busy(bench):
    await bench.at_work()
    bench.simulator.program, bench.simulator.codes["clearPath"] = "Running", Code.BUSY
    assert (await bench.gate.stop_all()).proved
    assert (bench.simulator.program, bench.rig.arm.has_work) == ("Stopped", False)


@benched(Aubo)
async def test_a_protective_stop_stays_locked_while_the_old_path_cannot_be_dropped(bench):
    arm = bench.rig.arm
    await bench.do(PowerOn())
    arm.inhibit("protective_stop", True)
    await bench.sees(protective_stop=True)
    arm.move_joints([1] * 6, 1, 1)
    bench.simulator.codes["clearPath"] = Code.BAD_STATE
    assert await bench.refusal(ResetFault()) is Reason.HARDWARE_UNSAFE
    await bench.do(ResetFault())
    await bench.stays_idle()


@benched(Aubo)
async def test_teaching_and_a_safety_mode_that_we_do_not_know_admit_nothing(bench):
    bench.simulator.operational_mode = "Manual"
    await bench.sees(ready=False)
    bench.simulator.operational_mode = "Automatic"
    bench.simulator.methods["rob1.RobotState.getSafetyModeType"] = lambda: "Undefined"
    await bench.sees(ready=True, emergency_stop=None)
    assert await bench.refusal(PowerOn()) is Reason.SAFETY_STATE_UNKNOWN


def test_a_robot_that_the_controller_does_not_have_is_named():
    async def test(bench):
        await bench.until(lambda: bench.device.failure, "failed")
        assert "one of ['rob1']" in bench.device.failure.detail

    run_on(Aubo(robot="rob2"), test, opens=False)


@benched(Huayan)
async def test_huayan_gets_millimetres_and_degrees_in_the_order_of_its_sdk(bench, sent):
    await bench.do(PowerOn(), MoveJoints([math.pi / 18, 0, 0, 0, 0, 0], math.pi / 2, 4 * math.pi))
    await bench.do(MoveLinear(Pose(0.05, 0, 0.01, 0, 0, math.pi / 36), 0.5, 5))
    assert [each.decode().replace(".000000", "") for each in sent if b"WayPoint" in each] == [
        "WayPoint,0,0,0,0,0,0,0,10,0,0,0,0,0,TCP,Base,90,720,0,0,1,0,0,0,hw1,;",
        "WayPoint,0,50,0,10,0,0,5,10,0,0,0,0,0,TCP,Base,500,5000,0,1,0,0,0,0,hw2,;",
    ]


@benched(Huayan)
async def test_a_controller_that_keeps_its_waypoints_proves_no_stop(bench):
    bench.simulator.stop_keeps_waypoints, bench.device.stop_timeout_s = True, 0.5
    await bench.at_work()
    assert not (await bench.gate.stop_all()).proved


@benched(Huayan)
async def test_a_released_emergency_stop_that_waits_for_its_reset_shows_as_a_fault(bench):
    bench.simulator.power = Fsm.EMERGENCY_STOP
    await bench.sees(emergency_stop=False, fault=True)


def test_a_tool_name_cannot_shift_the_fields_of_a_request():
    with pytest.raises(InputError, match="tool"):
        build("arm", "huayan", host="127.0.0.1", tool="TCP,Base,900")


@benched(Huayan)
async def test_huayan_gets_a_position_each_period_and_never_one_further_than_it_can_go(bench, sent):
    await bench.do(PowerOn())
    stream = await teleoperate(bench.unit, "ann", 5, bench.gate.instance)
    assert stream.send(1, 1, [0] * 6) is stream.send(2, 1, [math.pi / 18, -math.pi / 36, 0, 0, 0, 0]) is None
    await bench.until(
        lambda: sent.count(b"PushServoJ,0,10.000000,-5.000000," + b"0.000000," * 4 + b";") > 1, "held"
    )
    assert sent.count(b"StartServo,0,0.020000,0.200000,;") == 1
    first_deg = [0.0] + [float(each.split(b",")[2]) for each in sent if each.startswith(b"PushServoJ")]
    assert max(after - before for before, after in pairwise(first_deg)) == pytest.approx(180 * 0.02)


@benched(Huayan)
async def test_a_servo_mode_that_begins_after_a_stop_is_stopped_too(bench):
    await bench.do(PowerOn())
    bench.simulator.servo_start_s = 0.2
    opening = asyncio.create_task(teleoperate(bench.unit, "ann", 5, bench.gate.instance))
    await bench.until(lambda: "StartServo" in bench.simulator.heard, "sent")
    assert (await bench.gate.stop_all()).proved
    with pytest.raises(RefusedError):
        await opening
    await asyncio.sleep(0.2)
    assert bench.rig.arm.setpoint is None and "PushServoJ" not in bench.simulator.heard


@benched(Aubo)
async def test_a_result_of_the_wrong_type_never_reads_as_standstill_or_as_a_level(bench):
    methods = bench.simulator.methods
    for name, result in (
        ("RobotState.isSteady", -1),
        ("RobotState.getJointSpeeds", [0.0]),
        ("MotionControl.getQueueSize", ""),
        ("MotionControl.isServoModeEnabled", {}),
        ("RobotState.getRobotModeType", 7),
    ):
        sound, methods[f"rob1.{name}"] = methods[f"rob1.{name}"], lambda result=result: result
        with pytest.raises(ConnectionError, match=name):
            await bench.unit.hardware.read()
        methods[f"rob1.{name}"] = sound
    bench.simulator.codes["getStandardDigitalInput"] = -Code.BAD_STATE
    with pytest.raises(RefusedError):
        await read_io(bench.unit, 0, output=False)


@pytest.mark.parametrize("speeds", [["nan"] * 6, [0.0], ["still"] * 6])
@benched(Huayan)
async def test_speeds_that_are_no_six_numbers_never_read_as_standstill(bench, speeds):
    bench.simulator.requests["ReadActJointVel"] = lambda robot: speeds
    await bench.sees(connected=False, quiescent=None)


def test_a_login_for_an_aubo_is_refused_with_the_reason():
    with pytest.raises(InputError, match="cannot log in"):
        build("arm", "aubo", host="127.0.0.1", user="aubo", password_file="password")


@pytest.mark.parametrize("host", ["127.0.0.1:30004", "http://localhost", "local host"])
@pytest.mark.parametrize(("kind", "driver"), [("arm", "aubo"), ("arm", "huayan"), ("agv", "seer")])
def test_a_host_with_a_port_or_a_scheme_refuses_the_start(kind, driver, host):
    with pytest.raises(InputError, match="host must be"):
        build(kind, driver, host=host)


@pytest.mark.parametrize("rig", [Aubo, Huayan])
def test_a_damaged_answer_gives_a_whole_sample_or_a_lost_link(rig):
    async def main():
        simulator, dice, lost = rig.simulator_type(), random.Random(1), 0
        answer = simulator.answer

        async def damaging(reader, writer):
            name, sound = await answer(reader, writer)
            if dice.random() < 0.8:
                return name, sound
            writer.write(dice.choice([damaged(sound, dice)] * 9 + [b'{"a":"' + b"}" * 60_000]))
            writer.write_eof()
            raise EOFError

        await simulator.start()
        arm = build("arm", rig.name, host="127.0.0.1", port=simulator.port)
        await arm.connect()
        simulator.answer, simulator.arm.powered = damaging, True
        for _ in range(100):
            try:
                state = await arm.read()
            except ConnectionError:
                lost += 1
            else:
                assert len(state.speeds_rad_s) == 6 and all(map(math.isfinite, state.speeds_rad_s))
        await arm.close()
        await simulator.close()
        assert 0 < lost < 100

    asyncio.run(main())
