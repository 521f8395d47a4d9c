"""The two ways in which Haulway says no."""


class InputError(Exception):
    """A file, option or setting is wrong. The message names the file, the place and the cause.

    The command line prints it without a traceback and exits with status 2.
    """


class RefusedError(Exception):
    """A request was not carried out, and nothing changed. `reason` is a stable code for programs."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
