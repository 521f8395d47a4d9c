"""Every real driver against the rules that every driver must keep."""

import pytest

from haulway.cell import guard
from tests.cell_drivers import rigs
from tests.conformance.suite import Conformance

RIGS = [rigs.Aubo, rigs.Huayan, rigs.Mujoco, rigs.Seer, rigs.Cia402, rigs.Onvif, rigs.RtspCamera]
# The camera's driver again, but for how it converts what it captures.
RIGS.append(pytest.param(rigs.RtspMicrophone, marks=pytest.mark.soak))


class TestEachDriver(Conformance):
    @pytest.fixture(autouse=True, params=RIGS, ids=lambda rig: rig.__name__)
    def driver(self, request, monkeypatch):
        monkeypatch.setattr(guard, "RECONNECT_S", 0.05)
        self.rig = request.param
