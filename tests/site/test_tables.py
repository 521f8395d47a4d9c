import datetime
import io
import re
import zipfile

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from haulway.errors import InputError
from haulway.site import sheets
from haulway.site.problems import Problems
from haulway.site.roadmap import Dock, Roadmap
from haulway.site.table import Column, csv_text, read_table
from haulway.site.task_list import ListedTask, read_task_list, task_list_text
from tests.site.sketch import roadmap, row, site_on

LANE = roadmap(row("ab"), "a-b")
SITE = site_on(
    Roadmap(LANE.nodes, LANE.edges, {"13#_仓": Dock("13#_仓", ("a",)), "Süd": Dock("Süd", ("b",))})
)
TASKS = [
    ListedTask("T1", "000123", "13#_仓", "Süd", 1.5, -2, "inbound"),
    ListedTask("T2", "P2", "Süd", "13#_仓", 1250, 0, "outbound"),
]
CLEAN = "task,pallet,from,to,release_s,priority,type\n"
CLEAN += "T1,000123,13#_仓,Süd,1.5,-2,inbound\nT2,P2,Süd,13#_仓,1250,,outbound\n"
GERMAN = CLEAN.replace(",", ";").replace("1.5", "1,5")
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1250", "1.250"),
    "Excel's separator line": "sep=;\n" + GERMAN,
    "a Markdown fence": f"```csv\n{CLEAN}```\n",
    "a Markdown table": "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.split()).replace(
        "\n", "\n" + "|:---" * 7 + "|\n", 1
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "title and empty rows": "Tasks, week 7\n\n" + CLEAN.replace("\nT2", "\n,,,\n\nT2") + ",,\n",
    "other letter case": CLEAN.upper().replace("INBOUND", "Inbound"),
    "stray spaces": CLEAN.replace(",", " ,\u00a0"),
    "all quoted": "".join(", ".join(f'"{c}"' for c in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "the warehouse's field names": "taskCode,palletBarcode,startPoint,endPoint,Release (s),priority,taskType\n"
    + CLEAN.partition("\n")[2].replace("inbound", "1").replace("outbound", "2"),
    "own columns": "".join(
        f"{note},{line}\n" for note, line in zip(["note", "", "x"], CLEAN.split(), strict=True)
    ),
    "header repeated": CLEAN.replace("\nT2", "\n" + CLEAN.partition("\n")[0] + "\nT2"),
    "barcode as a formula": CLEAN.replace("000123", '"=""000123"""'),
    "accent apart, wide digits": CLEAN.replace("ü", "u\u0308").replace("1.5", "\uff11\uff0e\uff15"),
}


def workbook(*pages):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in pages:
        page = book.create_sheet(title)
        for cells in rows:
            page.append(cells)
    return book


def saved(book):
    book.save(out := io.BytesIO())
    return out.getvalue()


def refusal(content):
    with pytest.raises(InputError) as caught:
        read_task_list(content.encode() if isinstance(content, str) else content, SITE, name="list.csv")
    return str(caught.value)


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_list_reads_the_same_however_it_was_saved(how):
    assert read_task_list(AS_SAVED[how].encode(), SITE) == TASKS


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_another_encoding_must_be_named(encoding):
    assert "--encoding gb18030" in refusal(CLEAN.encode(encoding))
    assert read_task_list(CLEAN.encode(encoding), SITE, encoding=encoding) == TASKS


def test_every_faulty_cell_is_named_in_one_go():
    text = refusal("Title\ntask,pallet,From,to,priority\nT1,P1,Sud,Süd,high\nT1,,Süd,Süd,1.5\n")
    for line in (
        "list.csv, row 3, column From: unknown station 'Sud'; did you mean 'Süd'?",
        "list.csv, row 3, column priority: 'high' is not a number",
        "row 4, column pallet: it is empty",
        "row 4, column task: row 3 has the id 'T1' too",
        "row 4, column to: the pallet is to go from Süd to the same station",
        "row 4, column priority: 1.5 is not a whole number",
    ):
        assert line in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GERMAN.replace("1,5", "1,500"), "1,500 can be read in two ways"),
        (CLEAN.replace("1.5", "1,5"), "row 2: it has more cells than the header"),
        (CLEAN.replace("000123", "4.00638E+12"), "a spreadsheet has rounded it"),
        (CLEAN.replace("priority", "priorty"), "did you mean 'priority'"),
        (CLEAN.replace("type", "Task"), "2 columns mean 'task'"),
        (CLEAN.replace(",to,", ",ziel,"), "the header lacks to"),
        (
            CLEAN.replace("type", "type,note").replace("inbound", 'inbound,"5 in'),
            "quotation mark is left open",
        ),
        (CLEAN.replace("1.5", "-1"), "-1 is not between 0 and"),
        (CLEAN.replace("1.5", "nan"), "not a number"),
        (CLEAN.replace("P2", "P" * 65), "must have 1 to 64"),
        ("", "no header row names task, pallet, from, to"),
        (b"PK\x03\x04 cut off", "cannot be read as a workbook"),
    ],
)
def test_what_could_be_misread_is_refused(content, cause):
    assert cause in refusal(content)


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns():
    header = ["task", "pallet", "from", "to", "release_s", "priority", "type"]
    rows = [["Week 7"], [], header, ["T1", "000123", "13#_仓", "Süd", 1.5, -2, 1]]
    rows.append(["T2", "P2", "Süd", "13#_仓", "1250", None, "outbound"])
    assert read_task_list(saved(workbook(("Notes", [["hello"]]), ("Week", rows))), SITE) == TASKS
    assert read_task_list(saved(workbook(("Old", rows[:-1]), ("Tasks", rows))), SITE) == TASKS
    assert "'Old', 'New' all fit" in refusal(saved(workbook(("Old", rows), ("New", rows))))


def test_a_barcode_that_the_workbook_has_changed_is_refused():
    def with_pallet(pallet, number_format=None):
        book = workbook(("S", [["task", "pallet", "from", "to"], [1, pallet, "Süd", "13#_仓"]]))
        if number_format:
            book["S"]["B2"].number_format = number_format
        return saved(book)

    assert read_task_list(with_pallet(4006381333931), SITE) == [
        ListedTask("1", "4006381333931", "Süd", "13#_仓")
    ]
    assert "sheet S, row 2, column pallet: 123 may be shown with leading zeros" in refusal(
        with_pallet(123, "000000")
    )
    assert read_task_list(with_pallet("P", "[$-F800]dddd"), SITE)[0].id == "1"
    assert "rounded" in refusal(with_pallet(340123450000000017))
    assert "its formula has failed with #N/A" in refusal(with_pallet("#N/A"))
    assert "made a date of it" in refusal(with_pallet(datetime.date(2026, 3, 1)))


def test_a_table_past_a_limit_is_refused(monkeypatch):
    book = workbook(("S", [["task"]]))
    book["S"]["XFD1048576"] = "stray"
    assert "column XFD and row 1048576" in refusal(saved(book))
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 1 << 20)
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 << 20))
    assert "unpacked, it is larger than the limit of 1 MiB" in refusal(out.getvalue())
    monkeypatch.setattr(sheets, "MAX_ROWS", 1)
    assert "more than the limit of 1 rows" in refusal(CLEAN)
    assert "larger than the limit of 64 MiB" in refusal(bytes(sheets.MAX_TABLE_BYTES + 1))


def test_text_never_becomes_a_formula():
    assert csv_text([["=1+1", "@a", "-b", " +c", -3, None, "d"]]) == "'=1+1,'@a,'-b,' +c,-3,,d\r\n"


@given(st.text("=+-@'\",; a0é", min_size=1).map(str.strip).filter(bool))
def test_written_text_reads_back_unchanged(text):
    problems = Problems()
    rows = read_table(csv_text([["code"], [text]]).encode(), [Column("code", required=True)], problems)
    assert [each["code"] for each in rows] == [text]
    assert not problems.found


def test_a_written_task_list_reads_back():
    assert read_task_list(task_list_text(TASKS).encode(), SITE) == TASKS


def test_a_last_row_of_totals_is_skipped_and_a_space_that_does_not_break_is_a_space():
    columns, problems = [Column("node", required=True), Column("x", float)], Problems()
    rows = read_table("node;x\nTotal;1\nRampe\xa0Süd;2,5\nTotal:;3,5\n".encode(), columns, problems)
    assert [row["node"] for row in rows] == ["Total", "Rampe Süd"]
    assert [problem.text for problem in problems.found] == [
        "the table, row 4: it is skipped as a row of totals"
    ]


def old_workbook(pallet_format):
    book = xlwt.Workbook()
    page = book.add_sheet("S")
    for at, (title, cell) in enumerate({"task": 1, "pallet": 123, "from": "Süd", "to": "13#_仓"}.items()):
        page.write(0, at, title)
        page.write(1, at, cell, xlwt.easyxf(num_format_str=pallet_format if title == "pallet" else "General"))
    return saved(book)


def open_document(digits):
    cells = '<t:table-cell o:value-type="string"><x:p>{}</x:p></t:table-cell>'
    rows = [cells * 4, '<t:table-cell o:value-type="float" o:value="{}"/>' + cells * 3]
    body = "".join(f"<t:table-row>{each}</t:table-row>" for each in rows)
    body = body.format("pallet", "task", "from", "to", 123, "T1", "Süd", "13#_仓")
    text = f'<o:document-content><number:number number:min-integer-digits="{digits}"/>'
    text += f'<t:table t:name="S">{body}</t:table></o:document-content>'
    for short, name in (("t", "table"), ("o", "office"), ("x", "text")):
        text = re.sub(rf"\b{short}:", f"{name}:", text)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", text)
    return out.getvalue()


def test_padding_is_noticed_in_each_kind_of_workbook():
    for plain in (old_workbook("General"), old_workbook('"kg" 0.000'), open_document(1)):
        assert read_task_list(plain, SITE)[0].pallet == "123"
    for padded in (old_workbook("000000"), old_workbook('"货"0000'), open_document(6)):
        assert "123 may be shown with leading zeros" in refusal(padded)


def test_a_cell_that_shows_a_value_is_never_read_as_empty():
    trip = ["Süd", "13#_仓"]
    book = workbook(
        ("S", [["task", "pallet", "from", "to", "priority"], [1, 1, *trip, 5], [], [2, 2, *trip]])
    )
    book["S"].merge_cells("E2:E4")
    assert [each.priority for each in read_task_list(saved(book), SITE)] == [5, 5]
    book["S"]["E2"] = "=2+3"
    assert "the formula in cell E2 has never been calculated" in refusal(saved(book))
