"""The table reader and writer."""

import io
import re
import zipfile
from datetime import datetime

import pytest

from support.tables import build_workbook
from wince import WinceError
from wince.tabular.cells import EID_HEADINGS, TAG_HEADINGS, parse_identifiers
from wince.tabular.dates import parse_times
from wince.tabular.header import TableSchema, UnclearHeaderError
from wince.tabular.limits import MAX_TABLE_BYTES
from wince.tabular.reader import ReadOptions, read_table, read_table_file
from wince.tabular.writer import TableWriter

SCHEMA = TableSchema({"tag": TAG_HEADINGS, "eid": EID_HEADINGS, "name": ["name"]}, ["tag", "eid"])
SHEET_PATH = "xl/worksheets/sheet1.xml"


def read_cells(content, **options):
    return [row.cells for row in read_table(content, SCHEMA, ReadOptions(**options)).rows]


def edit_workbook(path, edit, rows=(["tag"], ["1"]), compression=zipfile.ZIP_DEFLATED):
    """Return a workbook of `rows` in which `edit` has been applied to the bytes of the member `path`."""
    source = zipfile.ZipFile(io.BytesIO(build_workbook(Herd=rows)))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name in source.namelist():
            archive.writestr(name, edit(source.read(name)) if name == path else source.read(name))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "row",
    [
        "-,-",
        "=====",
        "```",
        "(text),[name]",
        "Total: 2,",
        "TOTAL,2",
        ",Grand total",
        "2 animals",
        "Source: herd book",
        "Printed on 3 March 2026",
        "Total: 2, of which 1 dry, 1 in milk",
        "tag,name",
    ],
)
def test_annotation_row_is_skipped_and_reported(row):
    table = read_table(f"tag,name\n{row}\n1,Total\n2,Moss\n".encode(), SCHEMA)
    assert [row.cells for row in table.rows] == [{"tag": "1", "name": "Total"}, {"tag": "2", "name": "Moss"}]
    assert [row.line_number for row in table.skipped_rows] == [2]


@pytest.mark.parametrize("tag", ["1-23", "UK 123456 700001", "Old Bessie", "SUM 12", "total knee.jpg", "#12"])
def test_unusual_tag_is_not_an_annotation(tag):
    assert read_cells(f"tag,name\n{tag}\n".encode()) == [{"tag": tag}]


@pytest.mark.parametrize("cell", ["826,012,345,600,001", "826.012.345.600.001", "826012345600001.0"])
def test_number_formatting_is_removed_from_an_id(cell):
    assert parse_identifiers({"tag": "0", "eid": cell}, ["tag", "eid"], 2) == {"eid": "826012345600001"}


def test_every_column_with_a_heading_or_a_cell_is_returned():
    table = read_table(b"tag,lot,lot,,,age\n1,a,b,c,,\n", SCHEMA)
    assert table.other_headings == ["lot (2)", "lot (3)", "column (4)", "age"]
    assert table.rows[0].other_cells == {"lot (2)": "a", "lot (3)": "b", "column (4)": "c"}


@pytest.mark.parametrize(
    ("content", "column_map"),
    [
        (b"Herd\n\nBeast;Mark\n1;eid\n", {}),
        (b"Beast,Mark\n1,2\n", {"tag": "Bset"}),
        (b"Beast,Mark\n1,2\n", {"tag": ""}),
    ],
)
def test_unclear_header_lists_the_files_columns(content, column_map):
    with pytest.raises(UnclearHeaderError, match="`Beast`, `Mark`") as error:
        read_cells(content, column_map=column_map)
    assert error.value.headings == ["Beast", "Mark"]


def test_column_map_overrides_the_patterns():
    assert read_cells(b"tag,#,name\n1,2,Fern\n", column_map={"tag": "#", "name": ""}) == [{"tag": "2"}]


@pytest.mark.parametrize("encoding", ["punycode", "idna", "unicode_escape", "utf-7", "zlib", "rot13", "no", "a\0"])
def test_codec_that_is_not_a_character_set_is_rejected(encoding):
    with pytest.raises(WinceError, match="is not a text encoding"):
        read_cells(b"tag\n1-", encoding=encoding)


@pytest.mark.parametrize("encoding", ["Windows-1252", "latin-1", "macroman", "utf-16-be", "gb18030", "euc-jp"])
def test_character_set_is_decoded(encoding):
    assert read_cells("tag\né".encode(encoding), encoding=encoding) == [{"tag": "é"}]


def test_workbook_cells_are_read_as_displayed():
    rows = [["tag", "eid", "name"], [(42, "0000"), 840003000000001.0, datetime(2024, 1, 2)], [True, 10**16]]
    first, second = read_cells(build_workbook(Notes=[["About"]], Herd=rows))
    assert first == {"tag": "0042", "eid": "840003000000001", "name": "2024-01-02"}
    with pytest.raises(WinceError, match="rounded"):
        parse_identifiers(second, ["tag", "eid"], 3)


def test_workbook_with_several_tables_needs_a_sheet():
    content = build_workbook(Cows=[["tag"], [1]], Ewes=[["tag"], [2]])
    with pytest.raises(WinceError, match="Several sheets hold such a table: Cows, Ewes"):
        read_cells(content)
    assert read_cells(content, sheet="Ewes") == [{"tag": "2"}]


def test_workbook_rows_beyond_its_declared_dimension_are_read():
    assert read_cells(edit_workbook(SHEET_PATH, lambda xml: xml.replace(b"A1:A2", b"A1:A1"))) == [{"tag": "1"}]


@pytest.mark.parametrize(
    ("path", "pattern", "replace", "message"),
    [
        (SHEET_PATH, b"$", lambda _: b" " * MAX_TABLE_BYTES, "decompressed bytes"),
        (SHEET_PATH, b"</row>", lambda match: b"<c/>" * 600_000 + match[0], "XML elements"),
        (SHEET_PATH, b"</sheetData>", lambda match: b'<row><c r="XFD1"/></row>' * 9999 + match[0], "cells"),
        (SHEET_PATH, b"^", lambda _: b'<!DOCTYPE a [<!ENTITY b "c">]>', "not a valid xlsx"),
        (SHEET_PATH, b"</sheetData>", lambda _: b"", "not a valid xlsx"),
        ("xl/workbook.xml", b"<sheet .*?>", lambda match: match[0] * 999, "not a valid xlsx"),
    ],
)
def test_oversized_or_malformed_workbook_is_rejected(path, pattern, replace, message):
    with pytest.raises(WinceError, match=message):
        read_cells(edit_workbook(path, lambda xml: re.sub(pattern, replace, xml)))


def test_other_limits_are_enforced():
    for content, message in (
        (bytes(MAX_TABLE_BYTES + 1), "32,000,000 bytes"),
        (b"tag" + b",a" * 1000, "1,000 columns"),
        (edit_workbook(SHEET_PATH, bytes, compression=zipfile.ZIP_BZIP2), "not a valid xlsx"),
    ):
        with pytest.raises(WinceError, match=message):
            read_cells(content)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3/4/21", "3/14/21"], "2021-03-04 00:00:00"),
        (["04-Mar-21", "00/00/0000", "N/A"], "2021-03-04 00:00:00"),
        (["20210304"], "2021-03-04 00:00:00"),
        (["2021-03-04 06:30 UTC+1"], "2021-03-04 06:30:00+01:00"),
        (["2021-03-04T06:30Z"], "2021-03-04 06:30:00+00:00"),
    ],
)
def test_dates_are_parsed_by_column(cells, expected):
    assert str(parse_times(dict(enumerate(cells)))[0]) == expected


@pytest.mark.parametrize("cell", ["44259", "21-03-04", "March 2021", "31/02/2021", "2021-03-04 06:30 CST"])
def test_incomplete_or_invalid_date_is_rejected(cell):
    with pytest.raises(WinceError, match=r"Line 2: .* is not a valid date"):
        parse_times({1: "2021-03-04", 2: cell})


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_written_table_is_sorted_and_reads_back_as_text(tmp_path, name):
    with TableWriter(tmp_path / name, ["tag"]) as writer:
        writer.write_row({"tag": "0042"}, sort_key=1)
        writer.write_row({"tag": "=1+1", "name": "Brûlée"}, sort_key=0)
    rows = read_table_file(tmp_path / name, SCHEMA).rows
    assert [row.cells for row in rows] == [{"tag": "=1+1", "name": "Brûlée"}, {"tag": "0042"}]
