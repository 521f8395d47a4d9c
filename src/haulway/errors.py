"""The two ways in which Haulway says no."""


class InputError(Exception):
    """A file, option or setting is wrong. The message names the file, the place and the cause.

    The command line prints it without a traceback and exits with status 2.
    """


def how_to_add(extra: str) -> str:
    """Haulway is on no package index, so asking one for it by name could fetch a stranger's package."""
    return f"add the extra with pip install '.[{extra}]' in Haulway's checkout"


class RefusedError(Exception):
    """A request was not carried out, and nothing changed. `reason` is a stable code for programs."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
