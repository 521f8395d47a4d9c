"""`haulway cell` as its users meet it: a process, gRPC, and the typed client."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from array import array
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from haulway.api.rpc.cell_messages import ORDERS, order_of, request_of, service_named
from haulway.api.rpc.client import stub
from haulway.api.v1 import cell_command_pb2 as wire
from haulway.api.v1 import cell_work_pb2 as work
from haulway.client import (
    AgvState,
    ArmState,
    BatteryState,
    CellClient,
    CellError,
    CyclicMode,
    Disable,
    Drive,
    EmergencyStop,
    Enable,
    Express,
    Frame,
    HandState,
    HeadState,
    MotorState,
    MoveFingers,
    MoveJoints,
    MoveLinear,
    MovePtz,
    MoveTo,
    Navigate,
    OutcomeUnknownError,
    Play,
    Pose,
    PowerOff,
    PowerOn,
    PtzState,
    ReleaseEmergencyStop,
    ResetFault,
    Sample,
    SetOutput,
    SetVolume,
    Speak,
    SpeakerState,
    Spin,
    Step,
    Stop,
    SwitchMap,
    Touch,
    Velocity,
)
from tests.cell.test_site import EXAMPLE
from tests.conftest import free_port, program, wait_until

HAULWAY = [sys.executable, "-m", "haulway"]
SOUND = Frame(data=bytes(1600), encoding="pcm_s16le", sample_rate_hz=8000, channels=1)
HOME = [0.0, 1.2, -2.0, 0.0, 0.0, 0.0]
ONE_OF_EACH_ORDER = {
    "arm": [
        *(
            PowerOn(),
            MoveJoints([0.1, *HOME[1:]], 2.0),
            MoveLinear(Pose(1.0, 0.0, 0.5), 2.0),
            SetOutput(2, True),
        ),
        *(EmergencyStop(), ReleaseEmergencyStop(), PowerOff(), ResetFault()),
    ],
    "agv": [Navigate("home"), Drive(Velocity(0.1, 0.0, 0.1), 0.1), Stop(), SwitchMap("upstairs")],
    "motor": [Enable(), MoveTo(1.0, 50.0), Spin(-5.0, 600), Disable()],
    "hand": [MoveFingers([0.1] * 5, 5.0)],
    "head": [Express({"smile": 0.6}), Speak("Hi")],
    "ptz": [MovePtz(0.5, -0.5, 0.0, 5.0), Stop()],
    "speaker": [SetVolume(0.2), Play(SOUND)],
}


@contextlib.contextmanager
def served(*arguments, command="cell"):
    process = subprocess.Popen([*HAULWAY, command, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    try:
        process.address = next(
            found[1] for line in process.stdout if (found := re.search(r"gRPC +(\S+)", line))
        )
        yield process
    finally:
        process.terminate()
        process.communicate(timeout=60)


@pytest.fixture(scope="module")
def address():
    with served("--simulate", "--grpc", "127.0.0.1:0") as process:
        yield process.address


@pytest.fixture
def cell(address):
    with CellClient(address) as client:
        yield client
        client.stop_all()


def failing(reason):
    return pytest.raises(CellError, check=lambda error: error.reason == reason)


def test_every_order_crosses_the_wire_and_every_state_comes_back(cell):
    orders = [order for each in ONE_OF_EACH_ORDER.values() for order in each]
    assert {type(order) for order in orders} == set(ORDERS.values())
    assert [order_of(request_of(order)) for order in orders] == orders
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda name: [cell.do(name, order) for order in ONE_OF_EACH_ORDER[name]], ONE_OF_EACH_ORDER
            )
        )
    arm = cell.state("arm", ArmState)
    assert arm.pose[:3] == pytest.approx((1.0, 0.0, 0.5)) and arm.facts.still and arm.facts.enabled is False
    assert (cell.read_io("arm", 2, output=True), cell.read_io("arm", 2)) == (True, False)
    assert cell.state("agv", AgvState).map == "upstairs"
    assert cell.state("motor", MotorState).drive == "switch_on_disabled"
    assert cell.state("hand", HandState).fingers == (0.1,) * 5
    assert cell.state("head", HeadState).features["smile"] == 0.6
    assert cell.state("ptz", PtzState).zoom == 0
    assert cell.state("speaker", SpeakerState).volume == 0.2
    assert 80 < cell.state("battery", BatteryState).percent <= 90
    assert cell.state("camera", Sample).facts.quiescent


def test_each_source_streams_until_a_stop(cell):
    streams = [cell.watch(name) for name in ("camera", "microphone", "hand.tactile")]
    picture, sound, pads = (next(stream).frame for stream in streams)
    assert (len(picture.data), sound.sample_rate_hz, len(array("f", pads.data))) == (640 * 480 * 3, 16_000, 5)
    streams.pop().close()
    wait_until(lambda: cell.state("hand.tactile", Sample).facts.quiescent, "the pads to be let go")
    cell.stop_all()
    for stream in streams:
        with failing("SYSTEM_STOPPING"):
            list(stream)


def test_a_queue_a_cancel_and_a_touch(cell):
    cell.run([Step("power", "arm", PowerOn()), Step("there", "arm", MoveLinear(Pose(1, 0, 0.003), 2.0))])
    assert cell.touch("arm", Touch(Pose(1, 0, 0.003), (0, 0, -1))).z_m == pytest.approx(-0.001)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            cell.run,
            [Step("on", "motor", Enable()), Step("spin", "motor", Spin(9, 600)), Step("pause", wait_s=99)],
            "belt",
        )
        wait_until(lambda: cell.state("motor", MotorState).velocity_rad_s == 9, "the belt")
        cell.cancel("belt")
        assert cell.state("motor", MotorState).velocity_rad_s == 0
        assert (job.exception().execution, job.exception().steps_done) == ("canceled", ["on", "spin"])


def test_sessions_end_with_their_client_their_watchdog_or_a_stop(cell, address):
    cell.do("arm", PowerOn())
    base, *others = cell.state("arm", ArmState).joints_rad
    with cell.teleoperate("arm", watchdog_s=5) as session:
        wait_until(
            lambda: session.send([base + 0.05, *others]) or session.feedback.positions_rad[0] > base + 0.04,
            "the arm",
        )
    assert session.feedback.quiescent and session.feedback.dropped == 0
    with failing("SYSTEM_STOPPING"), cell.teleoperate("arm", watchdog_s=5):
        cell.stop_all()
    cell.do("motor", Enable())
    with failing("WATCHDOG_EXPIRED"), cell.cycle("motor", CyclicMode.VELOCITY, watchdog_s=0.05) as session:
        wait_until(lambda: session.feedback.ended, "the watchdog")
    with failing("DEVICE_NOT_READY"):
        cell.cycle("motor", CyclicMode.VELOCITY)
    cell.do("motor", Enable())
    with CellClient(address) as vanishing:
        vanishing.cycle("motor", CyclicMode.VELOCITY, watchdog_s=5).send([20], valid_for_s=5)
        wait_until(lambda: cell.state("motor", MotorState).velocity_rad_s == 20, "the motor")
    wait_until(lambda: cell.state("motor", MotorState).facts.still, "the motor to stop")


def test_a_command_that_timed_out_is_not_sent_again_and_its_id_reads_its_result(cell, address):
    speech = Speak("Mind the pallet, please.")
    with CellClient(address, timeout_s=0.7) as hasty, pytest.raises(OutcomeUnknownError) as raised:
        hasty.do("head", speech)
    cell.do("head", speech, raised.value.command_id)
    cell.do("head", speech, raised.value.command_id)
    assert cell.state("head", HeadState).facts.still
    with failing("COMMAND_ID_CONFLICT"):
        cell.do("head", Speak("Other"), raised.value.command_id)


def test_after_a_reconnect_one_command_is_refused(cell):
    cell.inject("hand", "link_cut")
    wait_until(lambda: cell.state("hand", HandState).facts.connected is None, "the link to be missed")
    cell.inject("hand", "link_cut", False)
    wait_until(lambda: cell.state("hand", HandState).facts.connected, "the link")
    with failing("GENERATION_MISMATCH"):
        cell.do("hand", MoveFingers([0.0] * 5))
    cell.do("hand", MoveFingers([0.0] * 5))


def test_bad_requests_get_a_status_and_a_cause(address):
    newer = work.ActionStep.FromString(
        work.ActionStep(step_id="a", wait_s=1).SerializeToString() + b"\xfa\x07\x00"
    )
    arm, named = {"device_id": "arm"}, {"device_id": "arm", "command_id": "mine"}
    with grpc.insecure_channel(address) as channel:
        arms, queue, ptz, teleop = (
            stub(channel, service_named(each)) for each in ("arm", "action_queue", "ptz", "arm_teleop")
        )
        for call, request, cause in [
            (arms.PowerOn, wire.PowerOnRequest(header=arm), "an id of 1 to 128"),
            (arms.PowerOn, wire.PowerOnRequest(header=named), "service instance"),
            (arms.PowerOn, wire.PowerOnRequest(header={"device_id": "arn"}), "did you mean 'arm'"),
            (arms.Stop, wire.StopRequest(header={"device_id": "motor"}), "unknown arm"),
            (arms.MoveLinear, wire.MoveLinearRequest(header=named), "pose is missing"),
            (ptz.ControlPtz, wire.ControlPtzRequest(header={"device_id": "ptz"}), "START or STOP"),
            (queue.Execute, work.ActionRequest(action_id="a", steps=[newer]), "command is unknown"),
            (queue.Execute, work.ActionRequest(steps=[{"power_on": {"header": named}}]), "id is derived"),
            (lambda frames: next(teleop.Teleoperate(frames)), iter([work.SessionFrame()]), "first frame"),
        ]:
            with pytest.raises(grpc.RpcError, match=cause):
                call(request)
        assert ptz.ControlPtz(
            wire.ControlPtzRequest(header={"device_id": "ptz"}, action="STOP")
        ).header.success


def test_grpcurl_takes_a_snapshot(address):
    request = ["-d", '{"header": {"device_id": "camera"}}', address, "haulway.v1.CameraService/Snapshot"]
    answer = subprocess.check_output([program("grpcurl"), "-plaintext", *request], timeout=60)
    assert json.loads(answer)["frame"]["width"] == 640


def test_sigterm_stops_a_move_and_a_restart_keeps_the_latch_and_voids_old_commands(tmp_path):
    (tmp_path / "cell.toml").write_text(
        '[[arm]]\nname = "arm"\ndriver = "simulated"\n[[arm]]\nname = "other"\ndriver = "simulated"'
    )
    arguments = tmp_path / "cell.toml", "--grpc", f"127.0.0.1:{free_port()}"
    with served(*arguments) as process, ThreadPoolExecutor(1) as pool:
        cell = CellClient(process.address)
        cell.do("other", EmergencyStop())
        cell.do("arm", PowerOn())
        move = pool.submit(cell.do, "arm", MoveJoints([6.0, *HOME[1:]], 0.1))
        wait_until(lambda: cell.state("arm", ArmState).facts.moving, "the move")
        process.send_signal(signal.SIGTERM)
        assert (move.exception().execution, process.wait(60)) == ("canceled", 0)
    entries = [json.loads(line) for line in (tmp_path / "cell.db.audit.jsonl").read_text().splitlines()]
    assert [entry["reason"] for entry in entries if entry["kind"] == "stop.ended"] == ["STOP_PROVED"]
    with served(*arguments), cell:
        with failing("SERVICE_INSTANCE_MISMATCH"):
            cell.do("arm", PowerOn())
        cell.do("arm", PowerOn())
        with failing("EMERGENCY_STOP_ACTIVE"):
            cell.do("other", PowerOn())


def test_an_arm_loads_a_pallet_and_vehicles_take_it_upstairs(tmp_path):
    http = f"127.0.0.1:{free_port()}"
    listeners = "--http", http, "--grpc", "127.0.0.1:0", "--broker-port", free_port()
    store = "--db", f"sqlite:///{tmp_path}/site.db"
    with served(EXAMPLE / "site.toml", "--speed", 20, *listeners, *store, command="serve") as server:
        script = [
            sys.executable,
            EXAMPLE / "load_pallets.py",
            "--http",
            f"http://{http}",
            "--grpc",
            server.address,
        ]
        printed = subprocess.check_output([*script, "--pallets", "1"], text=True, timeout=200)
    assert re.fullmatch(r"(P-\w+): loaded with 4 cartons\n\1: arrived at STORE, upstairs\n", printed)


def test_the_manuals_first_program_runs(address, capsys):
    source = re.search(r"```python\n(.*?)```", (EXAMPLE.parents[1] / "docs/cells.md").read_text(), re.S)[1]
    exec(source.replace("127.0.0.1:50051", address), {})
    assert eval(capsys.readouterr().out, {"Pose": Pose})[:3] == pytest.approx((1.0, 0.2, 0.4))
