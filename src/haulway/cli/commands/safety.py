"""`haulway safety`: the gate's state, stop, resume, recovery, locks and the audit log."""

import uuid
from typing import Annotated

from cyclopts import App, Parameter

from haulway.cli.client import LOCAL, Json, Remote, cell, print_fields, print_table

Names = Annotated[list[str] | None, Parameter(name="--device")]
FAILED = 1


def register(app: App) -> None:
    group = App(name="safety", help="Stop, resume and recover a running server.")
    group.command(stop, alias="stop-all")
    for command in (state, resume, recover, restore, lock, unlock, events, audit):
        group.command(command)
    app.command(group)


def state(*, all: bool = False, remote: Remote = LOCAL) -> None:
    """Show the gate's state and epoch, and all that blocks something.

    Parameters
    ----------
    all
        List every device, not only those that are not open.
    """
    status = remote.get("safety")
    if remote.prints_json(status):
        return
    devices = status["devices"]
    closed = [each for each in devices if each["state"] != "open" or each["blockers"] or each["shadow"]]
    summary = {
        **status,
        "devices": f"{len(devices)}, of which {len(closed)} need a look",
        "blocker": _causes(status["blockers"], with_source=True),
        "running": [f"{each['kind']} ({each['phase']})" for each in status["operations"]],
        "recovery": status["access"]["recovery_exposure"],
        "warning": status["access"]["warnings"],
    }
    print_fields(
        summary, "state", "epoch", "dispatch_held", "devices", "blocker", "running", "recovery", "warning"
    )
    if shown := devices if all else closed:
        print()
        rows = ({**each, "blockers": _causes(each["blockers"])} for each in shown)
        print_table(rows, "name", "kind", "state", "condition", "age_s", "shadow", "blockers")
    restrictions = [
        {**each, "what": what, "name": each["name"] or "everything"}
        for what, key in (("hold", "holds"), ("lock", "locks"), ("out of service", "out_of_service"))
        for each in status[key]
    ]
    if restrictions:
        print()
        print_table(restrictions, "what", "name", "principal", "since_unix_s", "reason")


def stop(*, reason: str = "", area: str | None = None, device: Names = None, remote: Remote = LOCAL) -> int:
    """Stop everything, or a part, and hold dispatch. Exits with 1 unless every standstill was proved.

    Parameters
    ----------
    reason
        For the audit log.
    area
        Stop only this area of the site file.
    device
        Stop only this device. May be repeated.
    """
    if area is None and device is None:
        report = remote.post("safety", "stop-all", reason=reason)
    else:
        report = remote.post("safety", "stop", reason=reason, area=area, devices=device)
    if not remote.prints_json(report):
        unproved = [each for each in report["targets"] if each["required"] and not each["proved"]]
        verdict = "Standstill is proved" if report["proved"] else "Standstill is NOT proved"
        print(f"{verdict}. The gate is {report['state']} at epoch {report['epoch']}.")
        if unproved:
            print_table(unproved, "name", "reason", "detail")
        if report["scope"]:
            print(cell(f"The hold is named {report['scope']!r}."))
    return 0 if report["proved"] else FAILED


def resume(scope: str = "", *, remote: Remote = LOCAL) -> None:
    """Let dispatch go on after a stop.

    Parameters
    ----------
    scope
        The hold of a partial stop, as `haulway safety state` names it.
    """
    held = scope or remote.get("safety")["dispatch_held"]
    status = remote.post("dispatch", "resume", scope=scope)
    holds = ", ".join(each["name"] or "everything" for each in status["holds"])
    done = "Resumed." if held else "There was no stop of everything to resume from."
    remote.say(status, f"{done} Still held: {holds}." if holds else done)


def recover(
    *, epoch: int, reason: str, device: Names = None, clear: bool = False, remote: Remote = LOCAL
) -> int:
    """Check the hardware again and, with --clear, clear software latches. Nothing is powered or moved.

    Parameters
    ----------
    epoch
        The epoch of the state that you looked at. If anything has happened since, nothing is cleared.
    reason
        What you saw and did, for the audit log.
    device
        Only this device. May be repeated.
    clear
        Clear the latches. Without this, only verify.
    """
    report = remote.post(
        "safety",
        "recover",
        recovery_id=str(uuid.uuid4()),
        expected_epoch=epoch,
        mode="clear" if clear else "verify",
        devices=device,
        reason=reason,
    )
    return _show_recovery(report, remote)


def restore(*, reason: str, epoch: int | None = None, remote: Remote = LOCAL) -> int:
    """Reset, power and enable every device that is at rest, then clear the latches. No work is resumed.

    Parameters
    ----------
    reason
        What you saw and did, for the audit log.
    epoch
        Do nothing unless this is still the epoch.
    """
    report = remote.post(
        "safety", "restore", recovery_id=str(uuid.uuid4()), expected_epoch=epoch, reason=reason
    )
    return _show_recovery(report, remote)


def lock(
    name: str, /, *, reason: str, area: str | None = None, device: Names = None, remote: Remote = LOCAL
) -> None:
    """Refuse all actuation of some devices until the lock is released, also across restarts.

    Parameters
    ----------
    name
        Of the lock, such as a work order.
    reason
        For everyone who meets the lock.
    area
        Lock this area of the site file.
    device
        Lock this device. May be repeated.
    """
    answer = remote.post("safety", "locks", name=name, reason=reason, area=area, devices=device)
    remote.say(answer, f"Locked: {', '.join(answer['devices'])}.")


def unlock(name: str, /, *, remote: Remote = LOCAL) -> None:
    """Release a maintenance lock. Only a safety administrator can release another's."""
    remote.say(remote.post("safety", "locks", name, "release"), f"The lock {name} is released.")


def events(*, after: int = 0, remote: Remote = LOCAL) -> None:
    """Show the gate's recent events, oldest first.

    Parameters
    ----------
    after
        Only those with a higher sequence number.
    """
    answer = remote.get("safety", "events", after=after)
    remote.list(answer, "sequence", "at_unix_s", "epoch", "kind", "subject", "reason", "principal", "detail")


def audit(*, limit: int = 50, after: str | None = None, remote: Remote = LOCAL) -> None:
    """Show the audit log, newest first.

    Parameters
    ----------
    limit
        How many entries.
    after
        Go on where an earlier page ended.
    """
    page = remote.get("audit", limit=limit, after=after)
    if remote.prints_json(page):
        return
    rows = ({**each, "what": each.get("method", each.get("kind"))} for each in page["items"])
    print_table(rows, "at_unix_s", "principal", "what", "subject", "outcome", "reason", "detail")
    if page["next"]:
        print(f"There are more: --after {page['next']}")


def _causes(blockers: list[Json], with_source: bool = False) -> list[str]:
    return [
        f"{each['source'] if with_source else ''} {each['detail']} ({each['reason']})".lstrip()
        for each in blockers
    ]


def _show_recovery(report: Json, remote: Remote) -> int:
    if not remote.prints_json(report):
        print(f"{report['result']}. The gate is {report['state']} at epoch {report['epoch']}.")
        if report["targets"]:
            rows = ({**each, "blockers": _causes(each["blockers"])} for each in report["targets"])
            print_table(rows, "name", "result", "before", "after", "blockers")
    return FAILED if report["result"] in ("blocker_remains", "epoch_mismatch") else 0
