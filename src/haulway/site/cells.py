"""What one cell of a table means, as text, a number or a yes or no."""

import re
import unicodedata
from collections.abc import Iterable

from haulway.site.problems import quoted

YES = ("yes", "y", "true", "1", "x", "ja", "wahr", "oui", "vrai", "是")
NO = ("no", "n", "false", "0", "nein", "falsch", "non", "faux", "否")
FAILED_FORMULAS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
EXACT_BELOW = 1e15  # spreadsheets keep 15 digits

_GROUPED_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    sign: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group}\s'\u2019]\d{{3}})+|(?=[{sign}]\d))([{sign}]\d*)?([eE][+-]?\d+)?"
    )
    for sign, group in (".,", ",.")
}
_ROUNDED_CODE = re.compile(r"\d([.,]\d+)?E\+\d\d")
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([' ]*[-=+@].*)""")
_PLAIN = {0x2212: ord("-")} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as Chinese keyboards type
_SPACES = dict.fromkeys((0xA0, 0x202F, 0x3000), " ")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Unreadable(Exception):
    pass


def as_text(cell: object, pads_numbers: bool, max_length: int) -> str:
    as_text_please = "format the column as text and enter it again"
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        if not abs(cell) < EXACT_BELOW:
            raise Unreadable(f"the spreadsheet has rounded this long number; {as_text_please}")
        if pads_numbers:
            raise Unreadable(
                f"{cell:.15g} may be shown with leading zeros that are not stored; {as_text_please}"
            )
        return f"{cell:.15g}"
    if str(cell) in FAILED_FORMULAS:
        raise Unreadable(f"its formula has failed with {cell}")
    if not isinstance(cell, str):
        raise Unreadable(f"the spreadsheet has made a {type(cell).__name__} of it ({cell}); {as_text_please}")
    if _ROUNDED_CODE.fullmatch(cell):
        raise Unreadable(f"a spreadsheet has rounded it to {cell}; {as_text_please}")
    if kept := _KEPT_AS_TEXT.fullmatch(cell):
        cell = (kept[1] or kept[2] or "").strip()
    if not 0 < len(cell) <= max_length:
        raise Unreadable(f"it has {len(cell)} characters, and must have 1 to {max_length}")
    if _CONTROL.search(cell):
        raise Unreadable(f"{quoted(cell)} holds a line break or another control character")
    # A Mac may store an accent apart from its letter, and text from a web page has spaces that do not break.
    return unicodedata.normalize("NFC", cell).translate(_SPACES)


def as_flag(cell: object) -> bool:
    word = f"{cell:g}" if isinstance(cell, float) else str(cell).casefold()
    if word not in YES and word not in NO:
        raise Unreadable(f"{quoted(str(cell))} is neither yes nor no")
    return word in YES


def decimal_sign(cells: Iterable[object], delimiter: str) -> str | None:
    """The sign that the table's numbers show to be its decimal one; it settles what 1,234 means."""
    signs: set[str] = set()
    for cell in cells:
        if isinstance(cell, str) and not cell.isdigit():
            fitting = [
                sign for sign, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip().translate(_PLAIN))
            ]
            signs.update(fitting if len(fitting) == 1 else ())
    if not signs and delimiter == ",":
        return "."
    return signs.pop() if len(signs) == 1 else None


def as_number(cell: object, sign: str | None) -> float:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return float(cell)
    text = str(cell).translate(_PLAIN)
    if not _GROUPED_OR_DECIMAL.fullmatch(text):
        sign = next((each for each, pattern in _NUMBER.items() if pattern.fullmatch(text)), None)
        if sign is None:
            raise Unreadable(f"{quoted(text)} is not a number")
    elif sign is None:
        whole = re.sub("[.,]", "", text)
        raise Unreadable(f"{text} can be read in two ways; write {whole}, or {text}0 for the fraction")
    return float(re.sub(rf"[^\deE+{sign}-]", "", text).replace(",", "."))
