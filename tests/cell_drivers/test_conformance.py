"""Every real driver against the rules that every driver must keep."""

import pytest

from tests.cell_drivers import rigs
from tests.conformance.suite import Conformance

RIGS = [rigs.Aubo, rigs.Huayan, rigs.Mujoco, rigs.Seer, rigs.Cia402, rigs.Onvif]
RIGS += [rigs.RtspCamera, rigs.RtspMicrophone]


class TestEachDriver(Conformance):
    @pytest.fixture(autouse=True, params=RIGS, ids=lambda rig: rig.__name__)
    def driver(self, request):
        self.rig = request.param
