"""Serves a simulated PLC's memory as the variables of an OPC UA server, without security."""

from collections.abc import Sequence
from functools import partial

from asyncua import ua
from asyncua.server.server import Server

from haulway.drivers.plc.link import BLANK
from haulway.drivers.plc.memory import PlcMemory
from haulway.drivers.plc.opcua.client import node_id, variant
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Endpoint, Signal

TYPES = {"bit": ua.VariantType.Boolean, "number": ua.VariantType.Int16, "text": ua.VariantType.String}


class OpcUaSimulator:
    def __init__(self, plc: Plc, signals: Sequence[Signal], endpoint: Endpoint, memory: PlcMemory) -> None:
        self._signals, self._memory = signals, memory
        self._built = False
        self.server = Server()
        self.server.set_endpoint(str(endpoint))
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        self.server.allow_remote_admin(False)
        self.server.disable_clock()

    async def start(self) -> None:
        if not self._built:
            self._built = True
            await self.server.init()
            await self.server.register_namespace("urn:haulway:plc")
            for signal in {signal.address: signal for signal in self._signals}.values():
                await self._add(signal)
        await self.server.start()

    async def stop(self) -> None:
        await self.server.stop()

    async def _add(self, signal: Signal) -> None:
        server, namespaces = self.server, []
        if signal.address.startswith("nsu="):
            await server.register_namespace(signal.address.removeprefix("nsu=").partition(";")[0])
            namespaces = await server.get_namespace_array()
        node = node_id(signal.address, namespaces)
        name = ua.QualifiedName(f"{signal.device}.{signal.name}", node.NamespaceIndex)
        variable = await server.nodes.objects.add_variable(node, name, self._read(signal).Value)
        server.set_attribute_value_callback(node, partial(self._read, signal))
        if signal.output:
            await variable.set_writable()
            server.set_attribute_value_setter(node, partial(self._write, signal))

    def _read(self, signal: Signal, *_: object) -> ua.DataValue:
        value = self._memory.values.get(signal.device, {}).get(signal.name, BLANK[signal.kind])
        return ua.DataValue(variant(signal, value, TYPES[signal.kind]))

    def _write(self, signal: Signal, _node: object, _attribute: object, written: ua.DataValue) -> None:
        assert written.Value
        value = written.Value.Value
        self._memory.receive(
            signal.device, {signal.name: value != signal.invert if signal.kind == "bit" else value}
        )
