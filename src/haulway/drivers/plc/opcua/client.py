"""Reads and writes the variables of an OPC UA server.

It reads, and does not subscribe: notifications of different nodes come in no set order, and silence would
not show that a value is still fresh.
"""

import asyncio
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import uacrypto
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256, SecurityPolicyNone
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.uaerrors import UaError, UaStatusCodeError
from cryptography import x509

from haulway.clock import loop_speed
from haulway.drivers.plc.link import Allowed, Value
from haulway.drivers.plc.scan import Readings, WireError, polled
from haulway.drivers.sockets import abandon, reset_on_close
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Endpoint, Signal

# It would log every failed attempt to connect. The link logs each change once.
logging.getLogger("asyncua").setLevel(logging.CRITICAL)

NODES_PER_READ = 500  # or fewer, if the server says so: many take 100
READ_LIMIT = ua.NodeId(ua.Int32(ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead))
SESSION_TIMEOUT_MS = 30_000  # a PLC has few sessions, and one that we abandon holds its place this long
BYTES = (ua.VariantType.Byte, ua.VariantType.SByte)


class _Client(Client):
    @property
    def transport(self) -> object:
        return self.uaclient.protocol and self.uaclient.protocol.transport

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        """The library would only warn."""
        policy = super().server_policy(token_type)
        plain = policy.SecurityPolicyUri == self.security_policy.URI == SecurityPolicyNone.URI
        if plain and token_type == ua.UserTokenType.UserName and self._password:
            raise WireError(
                "would get its password in plain text; set certificate, private_key and server_certificate"
            )
        return policy


class OpcUaWire:
    def __init__(self, plc: Plc, signals: Sequence[Signal], endpoint: Endpoint) -> None:
        self._plc, self._signals, self._endpoint = plc, signals, endpoint
        self._polled = polled(signals)
        self._client: _Client | None = None
        self._nodes: dict[str, ua.NodeId] = {}  # by address, as is the next
        self._types: dict[str, ua.VariantType] = {}
        self._per_read = NODES_PER_READ
        self._unanswered = False  # a request may still be on its way

    async def connect(self) -> None:
        plc, speed = self._plc, loop_speed()
        client = self._client = _Client(
            str(self._endpoint), plc.timeout_s * speed, watchdog_intervall=10 * speed
        )
        client.session_timeout = SESSION_TIMEOUT_MS
        if plc.user:
            client.set_user(plc.user)
        if plc.password_env:
            if plc.password_env not in os.environ:
                raise WireError(f"needs its password in the environment variable {plc.password_env}")
            client.set_password(os.environ[plc.password_env])
        if plc.certificate and plc.private_key:
            await _secure(client, plc.certificate, plc.private_key, plc.server_certificate)
        with self._asking():
            await client.connect()
            reset_on_close(client.transport)
            namespaces = await client.get_namespace_array()
            (limit,) = await client.uaclient.read_attributes([READ_LIMIT], AttributeIds.Value)
        self._per_read = min((limit.Value and limit.Value.Value) or NODES_PER_READ, NODES_PER_READ)
        self._nodes = {signal.address: node_id(signal.address, namespaces) for signal in self._signals}

    async def disconnect(self) -> None:
        if client := self._client:
            self._client = None
            transport = client.transport
            # A PLC that answers gets its session back, or one wrong address would use them all up in seconds.
            if self._unanswered:
                abandon(transport)
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(client.disconnect(), loop_speed())  # ends the library's own tasks
            finally:
                abandon(transport)

    async def poll(self) -> Readings:
        return await self.read(self._polled)

    async def read(self, signals: Sequence[Signal]) -> Readings:
        assert self._client
        readings: Readings = []
        for first in range(0, len(signals), self._per_read):
            part = signals[first : first + self._per_read]
            with self._asking():
                nodes = [self._nodes[signal.address] for signal in part]
                replies = await self._client.uaclient.read_attributes(nodes, AttributeIds.Value)
            for signal, reply in zip(part, replies, strict=True):
                if reply.StatusCode is not None and not reply.StatusCode.is_good():
                    raise WireError(f"replies '{reply.StatusCode.name}' for {signal.address}")
                variant = reply.Value or ua.Variant()
                if signal.output:
                    self._types[signal.address] = _wide_enough(signal, variant.VariantType)
                readings.append((signal, _value(signal, variant.Value)))
        return readings

    async def write(self, outputs: Readings, allowed: Allowed) -> bool:
        """A server may take the nodes of one request in any order, so the last goes in one of its own."""
        assert self._client
        for part in filter(None, (outputs[:-1], outputs[-1:])):
            if not allowed():
                return False
            nodes = [self._nodes[signal.address] for signal, _ in part]
            values = [ua.DataValue(variant(signal, new, self._types[signal.address])) for signal, new in part]
            with self._asking():
                replies = await self._client.uaclient.write_attributes(nodes, values, AttributeIds.Value)
            for (signal, _), reply in zip(part, replies, strict=True):
                if not reply.is_good():
                    raise WireError(f"replies '{reply.name}' to a write of {signal.address}")
        return True

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self._unanswered = True
        try:
            yield
        except UaError as error:
            self._unanswered = not isinstance(error, UaStatusCodeError)
            raise WireError(f"replies '{error}'") from error
        self._unanswered = False


async def _secure(client: Client, certificate: str, private_key: str, server_certificate: str | None) -> None:
    try:
        # A server compares the client's URI with the one in its certificate.
        names = (await uacrypto.load_certificate(certificate)).extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        )
        client.application_uri = names.value.get_values_for_type(x509.UniformResourceIdentifier)[0]
        await client.set_security(
            SecurityPolicyBasic256Sha256, certificate, private_key, server_certificate=server_certificate
        )
    except (OSError, ValueError, IndexError, x509.ExtensionNotFound) as error:
        raise WireError(f"needs a readable key and certificates, ours with a URI in it ({error})") from error


def node_id(address: str, namespaces: list[str]) -> ua.NodeId:
    if address.startswith("nsu="):
        uri, _, rest = address.removeprefix("nsu=").partition(";")
        if uri not in namespaces:
            raise WireError(f"has no namespace {uri}")
        address = f"ns={namespaces.index(uri)};{rest}"
    head, is_text, text = address.partition("s=") if address.startswith("s=") else address.partition(";s=")
    if is_text:  # the library's parser would cut a name at a semicolon
        return ua.NodeId(ua.String(text), ua.Int16(int(head.removeprefix("ns=") or 0)), ua.NodeIdType.String)
    return ua.NodeId.from_string(address)


def variant(signal: Signal, value: Value, wire_type: ua.VariantType) -> ua.Variant:
    if wire_type is ua.VariantType.String:
        return ua.Variant(value, wire_type)
    number = int(bool(value) != signal.invert if signal.kind == "bit" else value)
    return ua.Variant(bool(number) if wire_type is ua.VariantType.Boolean else number, wire_type)


def _wide_enough(signal: Signal, wire_type: ua.VariantType) -> ua.VariantType:
    """Else all would go well until the count outgrew it."""
    if signal.kind == "number" and wire_type is ua.VariantType.Boolean:
        raise WireError(f'has a Boolean in {signal.address}; make that a number, or say type = "bit"')
    if signal.needs_word and wire_type in BYTES:
        raise WireError(f"has a {wire_type.name} in {signal.address}, which must count up to 32767")
    return wire_type


def _value(signal: Signal, raw: object) -> Value:
    if signal.kind == "text":
        if isinstance(raw, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in raw):
            raw = bytes(raw)
        text = raw.decode(errors="replace") if isinstance(raw, bytes) else str(raw or "")
        return text.partition("\0")[0].strip()
    if not isinstance(raw, int):
        raise WireError(f"holds {raw!r} in {signal.address}, where a {signal.kind} belongs")
    return bool(raw) != signal.invert if signal.kind == "bit" else int(raw)
