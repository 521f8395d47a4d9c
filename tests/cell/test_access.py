"""A cell behind TLS and tokens, reached by the client and by a site."""

import asyncio

import pytest
import tomli_w

from haulway.api.provision import secure_site
from haulway.api.rpc.cell_link import LinkOptions, RemoteLink
from haulway.api.tokens import create_token
from haulway.apps.cell import Options, running
from haulway.cell.interlock import Claim, SiteWord
from haulway.client import ArmState, CellClient, CellError, PowerOn, Stop
from haulway.errors import RefusedError


def test_each_role_may_do_its_part_and_no_more(tmp_path):
    access, _ = secure_site(tmp_path)
    tokens = {role: create_token(tmp_path / "tokens.json", role, role) for role in ("observer", "operator")}
    (tmp_path / "cell.toml").write_text(
        tomli_w.dumps({"access": access, "arm": [{"name": "arm", "driver": "simulated"}]})
    )

    def use_clients(address):
        def client(token):
            return CellClient(address, token=token, ca_file=tmp_path / "server.crt")

        with pytest.raises(CellError, match="UNAUTHENTICATED"):
            client("wrong")
        with client(tokens["observer"]) as observer, client(tokens["operator"]) as operator:
            operator.do("arm", PowerOn())
            assert observer.state("arm", ArmState).facts.enabled
            for call in (
                lambda: observer.do("arm", Stop()),
                lambda: observer.teleoperate("arm"),
                lambda: observer.inject("arm", "fault"),
            ):
                with pytest.raises(CellError, match="PERMISSION_DENIED"):
                    call()

    async def exchange(address, role):
        (tmp_path / "site.token").write_text(tokens[role] + "\r\n")
        link = RemoteLink(address, LinkOptions(token_file="site.token", ca_file="server.crt"), tmp_path)
        await link.connect()
        try:
            return await link.exchange(SiteWord(Claim.NONE, False, ""))
        finally:
            await link.close()

    async def main():
        async with running(Options(config=tmp_path / "cell.toml", grpc="127.0.0.1:0")) as started:
            await asyncio.to_thread(use_clients, started.grpc)
            assert (await exchange(started.grpc, "operator")).facts.ready
            with pytest.raises(RefusedError, match="needs the role operator"):
                await exchange(started.grpc, "observer")

    asyncio.run(main())
