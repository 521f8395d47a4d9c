"""Calls to a service, from its descriptor alone."""

from types import SimpleNamespace

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass


def stub(channel: grpc.Channel | grpc.aio.Channel, service: ServiceDescriptor) -> SimpleNamespace:
    """Has an attribute for each method, as a generated stub does."""
    calls = {}
    for method in service.methods:
        kind = "_".join(
            "stream" if many else "unary" for many in (method.client_streaming, method.server_streaming)
        )
        calls[method.name] = getattr(channel, kind)(
            f"/{service.full_name}/{method.name}",
            GetMessageClass(method.input_type).SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )
    return SimpleNamespace(**calls)
