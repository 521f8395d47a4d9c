"""The `[[webhook]]` sections of a site file: the only addresses that the server ever sends events to."""

from typing import Annotated
from urllib.parse import urlsplit

import msgspec


class Webhook(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    # The store keeps each webhook's progress under its name, so its address may change.
    name: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]
    url: str
    secret_env: str  # the environment variable with the signing secret
    events: tuple[str, ...] = ("*",)  # globs over event kinds, such as "task.done" or "alarm.*"
    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=120)] = 10.0
    ca_file: str | None = None  # for a private certificate authority; relative to the site file

    def __post_init__(self) -> None:
        """No message repeats a value, since it may hold a secret."""
        if not _is_web_address(self.url):
            raise ValueError(
                "url must start with http:// or https:// and name a host "
                "(in a password, write / ? # as %2F %3F %23)"
            )
        if not self.secret_env.isidentifier():
            raise ValueError("secret_env is the name of an environment variable, not the secret itself")


def _is_web_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False


class History(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The `[history]` section: how long ended tasks and delivered events stay in the store."""

    task_days: Annotated[float, msgspec.Meta(gt=0)] = 400.0
    event_days: Annotated[float, msgspec.Meta(gt=0)] = 30.0
