"""Bytes to rows of cells: a workbook's sheets, or a text split at each delimiter that it may use."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from haulway.errors import InputError

MAX_TABLE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 256 << 20
MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000  # of the rectangle around a sheet's values, which the library allocates whole
DELIMITERS = ",;\t|"
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]{0,200}>')
_PADDING_FORMAT = re.compile(rb'formatCode="(?:\[[^\]"]{0,40}\]|[^"#.\[]){0,40}00[^".]{0,40}"')
_PADDING_STYLE = re.compile(rb'min-integer-digits="(?![01]")')  # of OpenDocument
_OLD_FORMAT = re.compile(rb"\x1e\x04(?=(.)\x00..(.)\x00([\x00\x01]))", re.DOTALL)  # a FORMAT record's head
# As a program leaves it. The library reads it as empty, which an optional column would take for its default.
_UNCALCULATED = re.compile(
    rb'<c r="(\w{2,12})"(?![^>]{0,200}t="str")[^>/]{0,200}><f[^<]{0,9000}</f>(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True)
class Sheet:
    name: str  # for messages
    rows: Iterator[Sequence[Any]]
    title: str = ""
    delimiter: str = ""  # none in a workbook
    pads_numbers: bool = False  # some format shows 7 as 007, and the library does not say where


def read_sheets(content: bytes, name: str, encoding: str | None) -> list[Sheet]:
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f"{name}: it is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
    if content.startswith((ZIP, OLD_EXCEL)):
        return _workbook(content, name)
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"{name}: --encoding {encoding} is not an encoding that Python knows") from None
    except UnicodeError as error:
        raise InputError(
            f"{name}: the text is not {encoding or 'UTF-8'} ({error}). Save it as UTF-8, "
            "or name its encoding, "
            "such as --encoding gb18030, --encoding cp1252 or --encoding utf-16"
        ) from error
    return [
        Sheet(name, _split(text, each, name), delimiter=each)
        for each in DELIMITERS
        if each in text or each == ","
    ]


def _split(text: str, delimiter: str, name: str) -> Iterator[list[str]]:
    """An empty line is added: if it does not come out as an empty row, a quotation has swallowed the rest."""
    lines = chain(io.StringIO(text, newline=None), ["\n"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number, cells = 0, list[str]()
    try:
        for number, cells in enumerate(reader, 1):
            if number > MAX_ROWS + 1:
                raise InputError(f"{name}: it has more than the limit of {MAX_ROWS} rows")
            yield cells
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}: {error}; is a quotation mark left open?") from error
    if cells:
        raise InputError(f"{name}, row {number}: a quotation mark is left open")


def _workbook(content: bytes, name: str) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        pads_numbers = _inspect_archive(content, name) if content.startswith(ZIP) else _old_pads(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return [
            Sheet(
                f"{name}, sheet {each.name}",
                iter(_cells(book, each.name)),
                each.name,
                pads_numbers=pads_numbers,
            )
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible
        ]
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        EOFError,
        ValueError,
        OSError,
    ) as error:
        raise InputError(f"{name}: it cannot be read as a workbook: {error}") from error


def _cells(book: Any, title: str) -> list[list[Any]]:
    """A cell that is merged over several rows counts for each of them that holds anything else."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in OpenDocument
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows: list[list[Any]] = sheet.to_python(False, preserve_errors=True)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and rows[top][left] != "" and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    return rows


def _old_pads(content: bytes) -> bool:
    for head in _OLD_FORMAT.finditer(content):
        size, length, wide = (ord(field) for field in head.groups())
        if size == 5 + (length << wide):
            code = content[head.start() + 9 : head.start() + 4 + size].translate(None, b'\0"')
            if _PADDING_FORMAT.match(b'formatCode="%b"' % code):
                return True
    return False


def _inspect_archive(content: bytes, name: str) -> bool:
    """Refuses a workbook that would not fit in memory or lacks a value. Tells whether it pads numbers."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name}: unpacked, it is larger than the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
            )
        for part in archive.namelist():
            if "worksheets/" in part:
                widest, last, sheet = b"A", 0, archive.read(part)
                if b"</f>" in sheet and (formula := _UNCALCULATED.search(sheet)):
                    raise InputError(
                        f"{name}: the formula in cell {formula[1].decode()} has never been calculated; "
                        "open the workbook in a spreadsheet program, and save it"
                    )
                for cell in _FILLED_CELL.finditer(sheet):
                    if (len(cell[1]), cell[1]) > (len(widest), widest):
                        widest = cell[1]
                    last = max(last, int(cell[2]))
                width = sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(widest)))
                if width * last > MAX_CELLS:
                    raise InputError(
                        f"{name}: its values reach to column {widest.decode()} and row {last}, "
                        f"past the limit of {MAX_CELLS} cells"
                    )
        styles = {
            "xl/styles.xml": _PADDING_FORMAT,
            "styles.xml": _PADDING_STYLE,
            "content.xml": _PADDING_STYLE,
        }
        return any(styles[part].search(archive.read(part)) for part in archive.namelist() if part in styles)
