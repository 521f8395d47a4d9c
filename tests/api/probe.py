"""A device that counts its moves, and its gRPC service."""

import grpc

from haulway.api.policy import ACTUATE
from haulway.api.rpc.service import Service
from haulway.safety import IDLE, Descriptor, Driver, Intent

wire = grpc.protos("tests/api/probe.proto")
PROBE_SERVICE = wire.DESCRIPTOR.services_by_name["ProbeService"]


class Probe(Driver):
    def __init__(self, gate, name):
        self.facts, self.moves = IDLE, 0
        self.device = gate.register(Descriptor(name, "probe", max_age_s=None, stop_timeout_s=0.3), self)
        self.refresh()

    def refresh(self):
        self.device.publish(self.facts)

    def check(self, permit):
        return None

    async def stop(self):
        pass

    async def go(self, request, permit):
        self.moves += 1
        return {"moves": self.moves}

    async def halt(self, request, permit):
        await self.stop()


def probe_service(gate, probes):
    async def follow(requests, context):
        async for request in requests:
            yield wire.Moved(moves=len(request.joints_rad))

    service = Service(PROBE_SERVICE)
    service.command("Go", Intent.ACTUATE, gate, probes, Probe.go)
    service.command("Halt", Intent.STOP, gate, probes, Probe.halt)
    service.add("Follow", ACTUATE, follow)
    return service
