"""Map actions. The store decides where a map may come from; these keep the one in use on board."""

from haulway.vda5050.model import ErrorType
from haulway.vehicle.actions.values import Id, Link, Text
from haulway.vehicle.jobs import ActionError, ActionKind, Job, Parameters, Scope
from haulway.vehicle.ports import MapStore


class Map(Parameters, frozen=True):
    map_id: Id
    map_version: Id


class Download(Map, frozen=True):
    map_download_link: Link
    map_hash: Text | None = None


def _store(job: Job) -> MapStore:
    assert job.vehicle.hardware.maps
    return job.vehicle.hardware.maps


def _on_board(job: Job) -> tuple[str, str]:
    key = job.parameters.map_id, job.parameters.map_version
    if key not in _store(job).stored():
        raise ActionError(f"version {key[1]!r} of map {key[0]!r} is not on board")
    return key


async def download_map(job: Job) -> None:
    given = job.parameters
    if (given.map_id, given.map_version) in _store(job).stored():
        job.memo["error"] = ErrorType.DUPLICATE_MAP
        raise ActionError(f"version {given.map_version!r} of map {given.map_id!r} is on board already")
    await _store(job).download(given.map_id, given.map_version, given.map_download_link, given.map_hash)


def enable_map(job: Job) -> None:
    _store(job).enable(*_on_board(job))


def delete_map(job: Job) -> None:
    key, pose = _on_board(job), job.vehicle.hardware.navigation.locate()
    if _store(job).stored()[key] and (pose is None or pose.map_id == key[0]):
        raise ActionError(f"map {key[0]!r} is in use")
    _store(job).delete(*key)


INSTANT, MAPS, V2_1 = (Scope.INSTANT,), ("maps",), "2.1.0"
KINDS = (
    ActionKind(
        "downloadMap",
        "Fetches a map.",
        download_map,
        Download,
        INSTANT,
        MAPS,
        any_mode=True,
        timeout_s=600,
        since=V2_1,
    ),
    ActionKind(
        "enableMap",
        "Uses a version of a map.",
        enable_map,
        Map,
        (*INSTANT, Scope.NODE),
        MAPS,
        any_mode=True,
        again=lambda _vehicle: True,
        since=V2_1,
    ),
    ActionKind(
        "deleteMap",
        "Deletes a map that is not in use.",
        delete_map,
        Map,
        INSTANT,
        MAPS,
        any_mode=True,
        since=V2_1,
    ),
)
