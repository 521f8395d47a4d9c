"""A device's password, from a file of its own, so that a cell's file holds no secret."""

from haulway.cell.config import Mount
from haulway.errors import InputError


def read_password(mount: Mount, user: str | None, password_file: str | None) -> str:
    """Empty if the device needs none."""
    if (user is None) != (password_file is None):
        raise InputError(f"{mount.place}: user and password_file go together")
    if password_file is None:
        return ""
    path = mount.folder / password_file
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{mount.place}: password_file {path} cannot be read: {error}") from None
