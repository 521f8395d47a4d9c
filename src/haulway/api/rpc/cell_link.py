"""A site's link to a cell that runs by itself."""

from pathlib import Path
from typing import Any

import grpc

from haulway.addresses import is_loopback, split_address
from haulway.api.rpc.cell_messages import service_named, state_of, written
from haulway.api.rpc.client import stub
from haulway.api.rpc.dialling import credentials_of, dial, refusal_in
from haulway.api.v1 import cell_work_pb2 as work
from haulway.cell.cell import CellState
from haulway.cell.interlock import SiteWord
from haulway.cell.joined import CellLink
from haulway.clock import loop_speed
from haulway.errors import InputError
from haulway.site.problems import read_utf8
from haulway.site.sections import Name, Section

MAX_TOKEN_BYTES = 1 << 20


class LinkOptions(Section, frozen=True, kw_only=True):
    token_file: Name | None = None  # holds an operator's token for the cell
    ca_file: Name | None = None
    certificate_file: Name | None = None
    private_key_file: Name | None = None


class RemoteLink(CellLink):
    def __init__(self, address: str, options: LinkOptions, folder: Path) -> None:
        local = address.startswith("unix:") or is_loopback(split_address(address)[0])
        if loop_speed() != 1 and not local:
            raise InputError(f"--speed is for tests, and {address} is not on loopback")
        token = options.token_file and read_utf8(folder / options.token_file, MAX_TOKEN_BYTES).strip()
        files = options.ca_file, options.certificate_file, options.private_key_file
        self._credentials = credentials_of(token, *(folder / file if file else None for file in files))
        self._address = address
        self._channel: grpc.aio.Channel | None = None

    async def connect(self) -> None:
        self._channel = dial(grpc.aio, self._address, self._credentials)
        self._calls = stub(self._channel, service_named("cell"))

    async def close(self) -> None:
        if channel := self._channel:
            self._channel = None
            await channel.close()

    async def exchange(self, word: SiteWord) -> CellState:
        return state_of(await self._answer(self._calls.Exchange(work.SiteWord(**written(word)))), CellState)

    async def halt(self, *, hold: bool) -> None:
        """Over a channel of its own, so that a link that is being renewed can neither refuse nor cancel it."""
        async with dial(grpc.aio, self._address, self._credentials) as channel:
            await self._answer(stub(channel, service_named("cell")).Halt(work.HaltCellRequest(hold=hold)))

    async def _answer(self, call: Any) -> Any:
        try:
            return await call
        except grpc.aio.AioRpcError as error:
            raise refusal_in(error) or ConnectionError(
                f"{self._address} does not answer: {error.details()}"
            ) from None
