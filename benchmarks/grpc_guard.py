"""What the guard costs: a command through gateway, ledger, gate and audit log, against an empty gRPC call.

Both are served by one process, and called in turns by one sequential client in another.
"""

import asyncio
import multiprocessing
import statistics
import time

import grpc
import harness

from haulway.api.gateway import Gateway
from haulway.api.rpc.client import stub
from haulway.api.rpc.server import serve_grpc
from haulway.safety import SafetyGate
from haulway.site.access import Access
from haulway.store.audit import AuditFile
from tests.api.probe import PROBE_SERVICE, Probe, probe_service, wire

ROUNDS, CALLS = 40, 200


async def serve(folder, pipe):
    async def nothing(request, context):
        return b""

    handlers = {"Nothing": grpc.unary_unary_rpc_method_handler(nothing)}
    bare = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("bare", handlers)])
    bare_port = bare.add_insecure_port("127.0.0.1:0")
    await bare.start()
    audit = AuditFile(folder / "audit.jsonl")
    gate = SafetyGate(audit=audit)
    probes = {"arm": Probe(gate, "arm")}
    gate.start()
    async with serve_grpc(Gateway(Access(), audit), "127.0.0.1:0", [probe_service(gate, probes)]) as address:
        pipe.send((f"127.0.0.1:{bare_port}", address, gate.instance))
        await asyncio.to_thread(pipe.recv)
    await bare.stop(None)


def run_server(folder, pipe):
    asyncio.run(serve(folder, pipe))


def timed(call, requests, times_us):
    for request in requests:
        start_s = time.perf_counter()
        reply = call(request)
        times_us.append((time.perf_counter() - start_s) * 1e6)
    return reply


def main():
    ours, theirs = multiprocessing.Pipe()
    with harness.scratch() as folder:
        server = multiprocessing.get_context("spawn").Process(target=run_server, args=(folder, theirs))
        server.start()
        bare_address, address, instance = ours.recv()
        nothing = grpc.insecure_channel(bare_address).unary_unary("/bare/Nothing")
        go = stub(grpc.insecure_channel(address), PROBE_SERVICE).Go
        empty_us, guarded_us = [], []
        for turn in range(ROUNDS):
            header = {"device_id": "arm", "expected_service_instance_id": instance}
            moves = [
                wire.Move(header={"command_id": f"{turn}-{n}", **header}, joints_rad=[0.1] * 6)
                for n in range(CALLS)
            ]
            timed(nothing, [b""] * CALLS, empty_us)
            reply = timed(go, moves, guarded_us)
        ours.send(None)
        server.join()
    assert reply.moves == ROUNDS * CALLS, "every command must have reached the device"
    for name, times_us in (("empty call", empty_us), ("guarded command", guarded_us)):
        print(f"{name:16} {harness.spread(times_us, 'µs')}")
    print(
        f"ratio of medians {statistics.median(guarded_us) / statistics.median(empty_us):.2f}   target: at most 1.5"
    )


if __name__ == "__main__":
    main()
