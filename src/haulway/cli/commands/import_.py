"""`haulway import`: a site from another system's model."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators


def register(app: App) -> None:
    group = App(name="import", help="Make a site from another system's model.")
    group.command(opentcs)
    app.command(group)


def opentcs(
    model: Path,
    folder: Path,
    /,
    *,
    vehicles: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=2000))] | None = None,
    tasks: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))] = 200,
    seed: int = 0,
) -> None:
    """Carry an openTCS plant model over, and say what had to be left.

    Parameters
    ----------
    model
        The model's XML file, in format 0.0.2 or later.
    folder
        Where to write site.toml, layout.lif.json and tasks.csv. No file is replaced.
    vehicles
        How many vehicles the site gets, in place of those that the model lists.
    tasks
        How many random tasks to write, for a first simulation.
    seed
        Varies the tasks.
    """
    from haulway.site.opentcs import import_opentcs
    from haulway.site.task_list import random_tasks, task_list_text
    from haulway.site.writing import SITE, site_texts, write_new

    imported = import_opentcs(model, vehicles)
    roadmap, texts = imported.roadmap, site_texts(imported.document, imported.roadmap)
    if len(roadmap.docks) > 1:
        texts["tasks.csv"] = task_list_text(random_tasks(list(roadmap.docks), tasks, seed))
    write_new(folder, texts)
    for note in imported.notes:
        print(f"note: {note}")
    print(f"Wrote {folder / SITE} with {len(roadmap.nodes)} nodes and {len(roadmap.docks)} stations.")
    print(f"Next: haulway check {folder / SITE}")
