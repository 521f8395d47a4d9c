"""A cell's own SEER vehicle, and an ONVIF camera's head."""

import asyncio
import base64

import pytest

from haulway.cell.agv import Drive, Navigate, SwitchMap
from haulway.cell.fittings import MovePtz
from haulway.cell.orders import ResetFault, Stop
from haulway.cell.ports import Velocity
from haulway.drivers.onvif.soap import password_digest
from haulway.drivers.seer.wire import LoadStatus
from haulway.errors import InputError, RefusedError
from haulway.safety import DeviceState, Intent, Reason
from tests.cell_drivers.rigs import Onvif, Seer, benched, build, run_on


@benched(Seer)
async def test_it_navigates_to_a_station_and_refuses_one_that_it_does_not_know(bench):
    await bench.do(Navigate("near"))
    assert (bench.simulator.body.station, bench.unit.known.x_m) == ("near", 0.1)
    assert await bench.refusal(Navigate("nowhere")) is Reason.INVALID_ARGUMENT
    assert bench.device.state is DeviceState.OPEN


@benched(Seer)
async def test_a_velocity_ends_by_itself_also_over_a_cut_link(bench):
    await bench.do(Drive(Velocity(0.5), 0.2))
    bench.rig.cut()
    await bench.until(lambda: not bench.rig.active(), "at rest")
    assert bench.simulator.body.position()[0] >= 0.099


@benched(Seer)
async def test_a_vehicle_that_restarts_on_its_way_has_not_arrived(bench):
    await bench.at_work()
    await bench.sees(moving=True)
    bench.simulator.restart()
    assert (await bench.rig.working).reason is Reason.OUTCOME_UNKNOWN


@benched(Seer)
async def test_a_fault_reset_does_not_let_the_old_task_go_on(bench):
    await bench.at_work()
    bench.rig.inhibit("fault", True)
    await bench.sees(fault=True, quiescent=True)
    await bench.until(lambda: bench.unit.idle, "idle")
    await bench.do(ResetFault())
    await bench.stays_idle()


@benched(Seer)
async def test_without_measured_speeds_it_is_never_at_rest(bench):
    answer = bench.simulator.answer
    bench.simulator.answer = lambda number, body: b"{}" if number == 1005 else answer(number, body)
    await bench.sees(connected=True, quiescent=None)
    assert await bench.refusal(Navigate("near")) is Reason.SAFETY_STATE_UNKNOWN


@benched(Seer)
async def test_a_map_switch_ends_when_the_map_is_loaded_and_fails_if_it_is_not(bench):
    vehicle = bench.simulator
    vehicle.show_s, vehicle.map_load_s, vehicle.maps["torn"] = 0.15, 0.15, False
    assert bench.unit.known.map == "ground"
    for order, reason in (
        (SwitchMap("attic"), Reason.INVALID_ARGUMENT),
        (SwitchMap("torn"), Reason.COMMAND_FAILED),
        (Navigate("near"), Reason.DEVICE_NOT_READY),
    ):
        assert await bench.refusal(order) is reason
        await bench.until(lambda: bench.unit.at_rest, "at rest")
    await bench.do(SwitchMap("upstairs"))
    assert (vehicle.map, vehicle.map_load, bench.unit.known.map) == (
        "upstairs",
        LoadStatus.LOADED,
        "upstairs",
    )
    vehicle.maps.clear()  # so that it would refuse to load it again
    await bench.do(SwitchMap("upstairs"))


@benched(Seer)
async def test_a_stop_during_a_map_switch_is_proved_only_when_that_has_ended(bench):
    bench.simulator.map_load_s = 0.5
    switching = bench.begin(SwitchMap("upstairs"))
    await bench.until(lambda: bench.simulator.map == "upstairs", "loading")
    assert (await bench.gate.stop_all()).proved
    assert bench.simulator.map_load is LoadStatus.LOADED
    await switching


@benched(Seer)
async def test_a_task_that_times_out_within_the_vehicle_and_then_begins_is_stopped(bench):
    vehicle, answer = bench.simulator, bench.simulator.answer

    def timing_out(number, body):
        reply = answer(number, body)
        return b'{"ret_code":40100}' if number == 3051 else reply

    vehicle.answer, vehicle.show_s = timing_out, 0.3
    assert await bench.refusal(Navigate("store")) is Reason.OUTCOME_UNKNOWN
    await asyncio.sleep(0.3)
    await bench.until(lambda: not vehicle.moving, "stopped")


@benched(Seer)
async def test_a_velocity_that_times_out_within_the_vehicle_does_not_outlive_a_stop(bench):
    vehicle, answer, begun = bench.simulator, bench.simulator.answer, []

    def timing_out(number, body):
        if number != 2010:
            return answer(number, body)
        asyncio.get_running_loop().call_later(1, lambda: begun.append(answer(number, body)))
        return b'{"ret_code":40100}'

    vehicle.answer = timing_out
    assert await bench.refusal(Drive(Velocity(0.5), 5)) is Reason.OUTCOME_UNKNOWN
    assert (await bench.gate.stop_all()).proved
    assert begun
    assert not vehicle.moving


def test_the_password_digest_is_the_one_in_onvifs_published_example():
    nonce = base64.b64decode("LKqI6G/AikKCQrN0zqZFlg==")
    assert password_digest(nonce, "2010-09-16T07:50:45Z", "userpassword") == "tuOSpGlFlIXsozq4HFNeeGeFLEI="


@benched(Onvif)
async def test_a_move_ends_by_itself_and_leaves_no_axis_of_the_last_one_running(bench):
    await bench.do(MovePtz(zoom=1, duration_s=30), MovePtz(pan=0.5, tilt=-1, duration_s=0.2))
    zoom = bench.simulator.place[2]
    await bench.until(lambda: bench.unit.at_rest, "at rest")
    known = bench.unit.known
    assert (known.pan, known.tilt, known.zoom) == pytest.approx((0.03, -0.06, zoom))


@benched(Onvif)
async def test_a_camera_that_does_not_say_whether_it_moves_proves_no_stop(bench):
    bench.simulator.reports_motion, bench.device.stop_timeout_s = False, 0.5
    assert await bench.refusal(Stop()) is Reason.STOP_UNCONFIRMED


@benched(Onvif)
async def test_a_stop_whose_answer_is_lost_is_sent_again_and_a_move_is_not(bench):
    bench.simulator.unanswered |= {"Stop", "ContinuousMove"}
    assert await bench.refusal(MovePtz(pan=1, duration_s=30)) is Reason.OUTCOME_UNKNOWN
    assert (await bench.device.stop()).proved
    assert bench.simulator.heard.count("ContinuousMove") == 1


@pytest.mark.parametrize(
    ("options", "cause"), [({"user": "eve"}, "NotAuthorized"), ({"profile": "fixed"}, "main")]
)
def test_a_wrong_user_or_profile_is_named(options, cause):
    async def test(bench):
        await bench.until(lambda: bench.device.failure, "failed")
        assert cause in bench.device.failure.detail

    run_on(Onvif(**options), test, opens=False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": "http://ann:secret@127.0.0.1"}, "url"),
        ({"url": "http://127.0.0.1", "user": "ann"}, "go together"),
        ({"url": "http://127.0.0.1", "user": "ann", "password_file": "gone"}, "cannot be read"),
        ({"url": "https://127.0.0.1", "ca_file": "gone"}, "ca_file"),
    ],
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        build("ptz", "onvif", **options)


@benched(Onvif)
async def test_a_move_that_a_stop_overtakes_on_its_way_out_is_not_sent(bench):
    camera = bench.unit.hardware
    moving = asyncio.create_task(camera.move(1, 0, 0, 30, bench.device.admit(Intent.ACTUATE)))
    await asyncio.sleep(0)
    stopping = bench.device.stop()
    with pytest.raises(RefusedError):
        await moving
    assert (await stopping).proved and "ContinuousMove" not in bench.simulator.heard
