"""`haulway demo` as a visitor meets it."""

import signal

from tests.apps.rig import Server


def test_pallets_move_and_a_visitor_can_cause_faults(installation):
    demo = installation.start("demo", kind=Server).ready()

    def set_fault(kind, target, active=True):
        return demo.post("demo/faults", {"kind": kind, "target": target, "active": active})

    def alarms():
        return {(alarm["kind"], alarm["subject"]) for alarm in demo.get("alarms")["items"]}

    def is_available(name):
        return next(one["available"] for one in demo.get("carriers")["items"] if one["name"] == name)

    demo.wait_for(lambda: any(one["pallets"] for one in demo.get("carriers")["items"]), "a pallet on its way")
    assert f"http://127.0.0.1:{demo.port}" in demo.said()
    assert demo.get("demo") == {"speed": 10, "faults": []}
    assert set_fault("stall", "hoist-13").json()["reason"] == "DEVICE_NOT_FOUND"

    assert set_fault("estop", "13-1a").json()["faults"] == [{"kind": "estop", "target": "13-1a"}]
    demo.wait_for(lambda: not is_available("13-1a"), "the emergency stop")
    assert set_fault("estop", "13-1a", active=False).json()["faults"] == []
    demo.wait_for(lambda: is_available("13-1a"), "its release")

    station = "13#_L5_01"
    set_fault("misread", station).raise_for_status()
    task = {"id": "mine", "pallet": "MINE", "from": station, "to": "13#_L5_05"}
    assert demo.post("tasks", task).status_code == 201
    demo.wait_for(lambda: any(subject == station for _, subject in alarms()), "the misread's alarm")
    assert demo.post(f"stations/{station.replace('#', '%23')}/read-again", {}).is_success
    demo.wait_for(lambda: not demo.get("demo")["faults"], "the right tag")

    assert demo.stop(signal.SIGINT) == 0
    assert "Traceback" not in demo.said()
