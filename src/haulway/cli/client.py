"""The HTTP client that the operations commands share, and the way they print."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, urlsplit

from cyclopts import Group, Parameter

from haulway.errors import InputError, RefusedError

if TYPE_CHECKING:
    import httpx

CONNECT_TIMEOUT_S = 10
REPLY_TIMEOUT_S = 620  # the longest that a stop or a recovery can be set to take, and a little more

Json = Any
Station = Annotated[str, Parameter(help="As `haulway station list` names it.")]
Reason = Annotated[str, Parameter(help="Why, for your colleagues and the audit log.")]


@Parameter(name="*", group=Group("Server", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Remote:
    """A running server.

    Parameters
    ----------
    server
        Its URL.
    token_file
        A file that holds a token. HAULWAY_TOKEN may hold the token itself.
    ca
        The certificate to trust, if the system does not.
    certificate
        This client's certificate, for mutual TLS.
    key
        This client's private key, if it is not in the certificate's file.
    json
        Print the server's answer as JSON.
    """

    server: Annotated[str, Parameter(env_var="HAULWAY_SERVER")] = "http://127.0.0.1:8080"
    token_file: Annotated[Path | None, Parameter(env_var="HAULWAY_TOKEN_FILE")] = None
    ca: Annotated[Path | None, Parameter(env_var="HAULWAY_CA")] = None
    certificate: Annotated[Path | None, Parameter(env_var="HAULWAY_CERTIFICATE")] = None
    key: Annotated[Path | None, Parameter(env_var="HAULWAY_KEY")] = None
    json: bool = False

    def get(self, *path: str, **query: object) -> Json:
        return self._call("GET", path, params=_given(query))

    def post(self, *path: str, **body: object) -> Json:
        if isinstance(reason := body.get("reason"), str):  # a note in the wrong encoding must not fail a stop
            body["reason"] = reason.encode(errors="replace").decode()
        return self._call("POST", path, json=_given(body))

    def _call(self, verb: str, path: tuple[str, ...], **content: Any) -> Json:
        import httpx

        if "" in path:  # as from a shell variable that is not set; it would name another route
            raise InputError("a name or an id is empty")
        base = self._base()
        secure = base.lower().startswith("https:")
        try:
            steps = "/".join(quote(step, safe="").replace(".", "%2E") for step in path)
            response = httpx.request(
                verb,
                f"{base}/api/v1/{steps}",
                timeout=httpx.Timeout(REPLY_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
                trust_env=False,  # a proxy meant for the internet must not see a plant's commands
                **(self._secured() if secure else {"verify": False}),
                **content,
            )
        except UnicodeEncodeError as error:
            raise InputError("an argument is not UTF-8; set the terminal to that encoding") from error
        except httpx.InvalidURL as error:
            raise InputError(f"--server {self.server}: {error}") from error
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            hint = (
                "--ca names the certificate to trust"
                if untrusted
                else "is it running? --server names another"
            )
            raise RefusedError("SERVER_UNREACHABLE", f"cannot reach {base}: {error}; {hint}") from error
        except httpx.TransportError as error:
            lacking = "a --certificate that it trusts" if secure else "https"
            detail = f"{base} did not answer, so look before you repeat this; does it need {lacking}? {error}"
            raise RefusedError("NO_ANSWER", detail) from error
        return _answer_in(response, base)

    def _base(self) -> str:
        """The port is checked here, because one above 65535 would reach another. A console page's URL will do."""
        given = self.server if "://" in self.server else f"http://{self.server}"
        if "@" in given:
            raise InputError("--server takes no user or password; give --token-file, or set HAULWAY_TOKEN")
        with suppress(ValueError):
            parts = urlsplit(given)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return given.partition("#")[0].rstrip("/").removesuffix("/api/v1")
        raise InputError(f"--server {self.server!r}: expected http://HOST:PORT or https://HOST:PORT")

    def _secured(self) -> dict[str, Any]:
        """A token is sent only over TLS: no server asks for one without it."""
        import ssl

        try:
            token = self.token_file.read_text("utf-8-sig") if self.token_file else os.getenv("HAULWAY_TOKEN")
            context = ssl.create_default_context(cafile=self.ca)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key)
        except (OSError, ValueError) as error:
            files = ", ".join(
                str(each) for each in (self.token_file, self.ca, self.certificate, self.key) if each
            )
            raise InputError(f"cannot use one of {files}: {error}") from error
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{self.token_file or 'HAULWAY_TOKEN'}: must hold one token and nothing else")
        return {"verify": context, "headers": {"authorization": f"Bearer {token}"} if token else {}}

    def prints_json(self, answer: Json) -> bool:
        if self.json:
            import json

            print(json.dumps(answer, ensure_ascii=False))
        return self.json

    def say(self, answer: Json, sentence: str) -> None:
        if not self.prints_json(answer):
            print(cell(sentence))

    def list(self, answer: Json, *columns: str) -> None:
        if not self.prints_json(answer):
            print_table(answer["items"], *columns)


LOCAL = Remote()


def _answer_in(response: "httpx.Response", base: str) -> Json:
    """A proxy on the way, or another program on the port, may answer anything."""
    with suppress(ValueError, KeyError, TypeError):
        answer = response.json()
        if response.is_success:
            return answer
        reason, detail = answer["reason"], answer["detail"]
        if response.status_code == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise InputError(f"{detail} ({reason})")
        if (
            response.status_code == HTTPStatus.UNAUTHORIZED
            and "authorization" not in response.request.headers
        ):
            detail = "this server needs a token: give --token-file, or set HAULWAY_TOKEN"
        raise RefusedError(reason, detail)
    raise RefusedError("NO_ANSWER", f"{base} answered {response.status_code}, and not as Haulway does")


def _given(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def cell(value: object, name: str = "") -> str:
    """Text from the plant stays text: no control character reaches the terminal."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and name.endswith("_unix_s"):
        return f"{datetime.fromtimestamp(value, UTC).astimezone():%Y-%m-%d %H:%M:%S}"
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, list):
        return "; ".join(map(cell, value))
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(value))


def print_table(rows: Iterable[Mapping[str, object]], *columns: str) -> None:
    """One line for each row, never cut or wrapped, so that grep finds it."""
    from rich.cells import cell_len

    lines = [[cell(row.get(name), name) for name in columns] for row in rows]
    if not lines:
        print("none")
        return
    lines.insert(0, [name.removesuffix("_unix_s").upper() for name in columns])
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def print_fields(record: Mapping[str, object], *names: str) -> None:
    labels = {name: name.removesuffix("_unix_s").replace("_", " ") for name in names}
    width = max(map(len, labels.values()))
    for name, label in labels.items():
        if record.get(name) not in (None, "", []):
            print(f"{label:{width}}  {cell(record[name], name)}")
