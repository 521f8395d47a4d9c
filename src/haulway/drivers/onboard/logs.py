"""Where `logReport` puts its reports: the newest few in a folder, or else the process's log."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import structlog

from haulway.vehicle.ports import HardwareError

KEPT_REPORTS = 20


class Reports:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def write(self, lines: Sequence[str]) -> str:
        name, text = f"report-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.log", "\n".join(lines) + "\n"
        if self._folder is None:
            structlog.get_logger().info(f"{name}\n{text}")
            return name
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(text, encoding="utf-8")
            for old in sorted(self._folder.glob("report-*.log"))[:-KEPT_REPORTS]:
                old.unlink()
        except OSError as error:
            raise HardwareError(f"the report cannot be stored: {error.strerror}") from None
        return name
