"""`haulway route`: the legs of one trip on an empty site."""

import json as jsonlib
from pathlib import Path

from cyclopts import App

from haulway.errors import InputError, RefusedError


def register(app: App) -> None:
    app.command(route)


def route(
    site: Path, source: str, destination: str, /, *, json: bool = False, encoding: str | None = None
) -> None:
    """Show the legs of a pallet's trip on an empty site.

    Parameters
    ----------
    site
        The site file.
    source
        The station that the pallet starts from.
    destination
        The station that it goes to.
    json
        Print one JSON object.
    encoding
        Of CSV files that are not UTF-8, such as gb18030.
    """
    from haulway.flow.network import Network
    from haulway.site.load import load_site

    network = Network(load_site(site, encoding))
    try:
        hops = network.fastest(source, destination)
    except RefusedError as error:
        raise InputError(f"{site}: {error.detail}") from None
    if json:
        legs = [{"carrier": hop.carrier, "from": hop.source, "to": hop.destination} for hop in hops]
        print(jsonlib.dumps({"legs": legs}))
        return
    width = max(len(hop.carrier) for hop in hops)
    for order, hop in enumerate(hops, 1):
        print(
            f"{order}. {hop.carrier:{width}}  {hop.source} -> {hop.destination}  ({network.hop_s(*hop):.0f} s)"
        )
    print(f"About {network.route_s(hops):.0f} s with every carrier waiting at its station.")
