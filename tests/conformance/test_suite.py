"""The reference driver passes the suite, and the suite catches the usual mistakes."""

import pytest

from haulway.safety import IDLE, Intent
from tests.conformance.reference import TurntableDriver, TurntableRig
from tests.conformance.suite import Conformance


class TestTurntable(Conformance):
    rig = TurntableRig


class GoesRoundTheGate(TurntableDriver):
    def turn(self):
        self.device.send(Intent.ACTUATE, lambda: None)
        self.requests.put_nowait(("turn", None))


class TakesAnAcknowledgementForStandstill(TurntableDriver):
    def refresh(self):
        self.device.publish(IDLE)


class DoesNotWaitForItsStopToArrive(TakesAnAcknowledgementForStandstill):
    async def stop(self):
        self.requests.put_nowait(("halt", None))


class ResumesOnRecovery(TurntableDriver):
    def reconcile(self):
        self.requests.put_nowait(("turn", None))


@pytest.mark.parametrize(
    ("mistake", "caught_by"),
    [
        (GoesRoundTheGate, "test_it_starts_nothing_that_the_gate_refuses"),
        (GoesRoundTheGate, "test_it_starts_nothing_that_its_final_check_refuses"),
        (TakesAnAcknowledgementForStandstill, "test_a_stop_is_proved_only_at_standstill_and_nothing_resumes"),
        (DoesNotWaitForItsStopToArrive, "test_a_stop_over_a_cut_link_is_not_proved_until_the_link_is_back"),
        (ResumesOnRecovery, "test_recovery_opens_it_and_moves_nothing"),
    ],
)
def test_the_suite_catches_a_driver_that_breaks_a_rule(mistake, caught_by):
    suite = Conformance()
    suite.rig = type("Rig", (TurntableRig,), {"driver_type": mistake})
    with pytest.raises(AssertionError):
        getattr(suite, caught_by)()
