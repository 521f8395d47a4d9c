"""The one reader for tables that people type, in CSV or a workbook, and the one writer of CSV.

The header is the first row that names every required column, whatever stands above it. Headers match in any
letter case, with or without spaces and underscores. Text stays text, so a barcode keeps its leading zeros.
Nothing is guessed: a value that can be read in two ways is an error that names its row and column.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from haulway.errors import InputError
from haulway.site.cells import Unreadable, as_flag, as_number, as_text, decimal_sign
from haulway.site.problems import Problems, nearest, quoted, read_limited
from haulway.site.sheets import MAX_TABLE_BYTES, Sheet, read_sheets

HEADER_WITHIN_ROWS = 100
TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "合计", "总计")
MARKUP = re.compile(r"(```|~~~)[`~]*\w*|:?---+:?")  # Markdown's fence, or its rule under a header
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Column:
    name: str
    kind: type = str  # str, float, int or bool
    required: bool = False  # in the header and in every row; any other cell may be empty, and is then None
    aliases: tuple[str, ...] = ()
    choices: Mapping[str, Any] | None = None  # lower-case spelling -> value
    low: float = -1e15
    high: float = 1e15
    max_length: int = 200


@dataclass(slots=True)
class Row:
    number: int  # as a spreadsheet counts
    values: dict[str, Any]
    table: "_Table"

    def __getitem__(self, column: str) -> Any:
        return self.values[column]

    def place(self, column: str) -> str:
        return f"{self.table.sheet.name}, row {self.number}, column {self.table.titles.get(column, column)}"

    def error(self, column: str, cause: str) -> None:
        self.table.problems.error(self.place(column), cause)

    def one_of(self, column: str, kind: str, known: Collection[str], text: str | None = None) -> str | None:
        """The name that the cell means, in any letter case if that leaves no doubt. Else notes an error."""
        name: str | None = self[column] if text is None else text
        if name is None or name in known:
            return name
        if kind not in self.table.folded:
            self.table.folded[kind] = {}
            for each in known:
                self.table.folded[kind].setdefault(folded(each), []).append(each)
        alike = self.table.folded[kind].get(folded(name), [])
        if len(alike) == 1:
            return alike[0]
        self.table.problems.unknown(self.place(column), kind, name, known)
        return None


def read_table(
    source: Path | bytes,
    columns: Sequence[Column],
    problems: Problems,
    *,
    name: str = "the table",
    sheet: str = "",
    encoding: str | None = None,
) -> Iterator[Row]:
    """A faulty cell is None, and is noted. The caller checks further, then calls `problems.raise_errors()`.

    `name` stands for bytes in messages. `sheet` chooses among several sheets that have the columns.
    """
    if isinstance(source, Path):
        name, source = str(source), read_limited(source, MAX_TABLE_BYTES)
    spellings = {_key(title): each for each in columns for title in (*each.aliases, each.name)}
    required = {column.name for column in columns if column.required}
    tables, closest = [], list[str]()
    for each in read_sheets(source, name, encoding):
        for number, cells in zip(range(1, HEADER_WITHIN_ROWS + 1), each.rows, strict=False):
            found = [spellings[key].name for cell in cells if (key := _key(cell)) in spellings]
            if required <= set(found):
                tables.append(_Table(each, number, cells, spellings, problems))
                break
            closest = max(closest, found, key=len)
    if not tables:
        wanted = ", ".join(
            column.name for column in columns if column.required and column.name not in closest
        )
        raise InputError(
            f"{name}: " + ("the header lacks" if closest else "no header row names") + f" {wanted}"
        )
    if tables[0].sheet.delimiter:  # one text, split in several ways
        return max(tables, key=lambda table: len(table.columns)).rows(columns)
    chosen = [table for table in tables if _key(table.sheet.title) == _key(sheet)] or tables
    if len(chosen) > 1:
        titles = ", ".join(repr(table.sheet.title) for table in chosen)
        raise InputError(
            f"{name}: the sheets {titles} all fit; name the right one {sheet!r}, or keep only it"
        )
    return chosen[0].rows(columns)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _key(title: object) -> str:
    return re.sub(r"[\W_]+", "", folded(str(title)[:200]))


def _has_values(cells: Sequence[Any]) -> bool:
    return any((text := str(cell).strip()) and not MARKUP.fullmatch(text) for cell in cells)


def _is_total(cells: Sequence[Any]) -> bool:
    first, *rest = (cell for cell in cells if str(cell).strip())
    return _key(first) in TOTALS and not any(
        isinstance(cell, str) and re.search(r"[^\W\d]", cell) for cell in rest
    )


class _Table:
    def __init__(
        self,
        sheet: Sheet,
        number: int,
        header: Sequence[Any],
        spellings: Mapping[str, Column],
        problems: Problems,
    ) -> None:
        self.sheet, self.header_row, self.header = sheet, number, header
        self.spellings, self.problems = spellings, problems
        self.columns = {
            at: spellings[key] for at, cell in enumerate(header) if (key := _key(cell)) in spellings
        }
        # Beside a column `node`, one called `name` is only a description.
        exact = {column.name for at, column in self.columns.items() if _key(header[at]) == _key(column.name)}
        self.columns = {
            at: column
            for at, column in self.columns.items()
            if column.name not in exact or _key(header[at]) == _key(column.name)
        }
        self.titles = {column.name: str(header[at]).strip() for at, column in self.columns.items()}
        self.folded: dict[str, dict[str, list[str]]] = {}

    def rows(self, columns: Sequence[Column]) -> Iterator[Row]:
        self._check_header()
        width = max(at for at, cell in enumerate(self.header) if str(cell).strip()) + 1
        body = [
            (number, [*cells, *[""] * (width - len(cells))])
            for number, cells in enumerate(self.sheet.rows, self.header_row + 1)
            if cells != self.header and _has_values(cells)
        ]
        if body and _is_total(body[-1][1]):
            self.problems.warn(f"{self.sheet.name}, row {body.pop()[0]}", "it is skipped as a row of totals")
        numeric = [at for at, column in self.columns.items() if column.kind in (float, int)]
        sign = decimal_sign((cells[at] for _, cells in body for at in numeric), self.sheet.delimiter)
        empty = dict.fromkeys(column.name for column in columns)
        for number, cells in body:
            row = Row(number, dict(empty), self)
            if self.sheet.delimiter and any(cell.strip() for cell in cells[width:]):
                cause = (
                    f"it has more cells than the header; quote a value that holds {self.sheet.delimiter!r}"
                )
                self.problems.error(f"{self.sheet.name}, row {number}", cause)
                continue
            for at, column in self.columns.items():
                try:
                    row.values[column.name] = self._value(cells[at], column, sign)
                except Unreadable as error:
                    row.error(column.name, str(error))
            yield row

    def _check_header(self) -> None:
        place = f"{self.sheet.name}, row {self.header_row}"
        present = [column.name for column in self.columns.values()]
        for name in self.titles:
            if present.count(name) > 1:
                self.problems.error(place, f"{present.count(name)} columns mean {name!r}")
        absent = {key: column for key, column in self.spellings.items() if column.name not in present}
        for at, cell in enumerate(self.header):
            # Other columns are the user's own business, but a slip must not silently drop one of ours.
            if at not in self.columns and (close := nearest(_key(cell), absent, cutoff=0.82)):
                cause = f"unknown column {quoted(str(cell))}; did you mean {absent[close].name!r}?"
                self.problems.error(place, cause)

    def _value(self, cell: Any, column: Column, sign: str | None) -> Any:
        if isinstance(cell, str) and not (cell := cell.strip()):
            if column.required:
                raise Unreadable("it is empty")
            return None
        if column.kind is bool:
            return as_flag(cell)
        if column.kind is str:
            text = as_text(cell, self.sheet.pads_numbers, column.max_length)
            if column.choices is not None and text.casefold() not in column.choices:
                raise Unreadable(f"{quoted(text)} is none of {', '.join(column.choices)}")
            return text if column.choices is None else column.choices[text.casefold()]
        number = as_number(cell, sign)
        if not column.low <= number <= column.high:
            raise Unreadable(f"{number:g} is not between {column.low:g} and {column.high:g}")
        if column.kind is int and not number.is_integer():
            raise Unreadable(f"{number:g} is not a whole number")
        return column.kind(number)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which no text becomes a formula when a spreadsheet opens it. `read_table` reads it back."""
    out = io.StringIO()
    csv.writer(out).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.lstrip("' ").startswith(FORMULA_SIGNS) else cell
            for cell in row
        ]
        for row in rows
    )
    return out.getvalue()
