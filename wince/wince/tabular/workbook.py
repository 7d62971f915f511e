"""Reading and writing of xlsx workbooks."""

import io
import re
import zipfile
from collections.abc import Iterable
from datetime import datetime, time
from typing import BinaryIO

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from wince.errors import WinceError
from wince.tabular.delimited import Record, strip_cell
from wince.tabular.limits import MAX_TABLE_BYTES, MAX_WORKBOOK_CELLS, MAX_WORKBOOK_ELEMENTS, check_table_limit

MAX_EXACT_DIGITS = 15  # A spreadsheet replaces any further digits of a number with zeros.
ZERO_PADDED_FORMAT = re.compile(r"0[0\\ ]*")
INVALID_WORKBOOK_MESSAGE = "The file is not a valid xlsx workbook. Save it as one, or as CSV UTF-8."


def read_sheets(content: bytes) -> dict[str, list[Record]]:
    """Return the non-empty rows of each visible sheet, by title. A formula is read as its stored result."""
    sheets: dict[str, list[Record]] = {}
    cell_count = character_count = 0
    try:
        workbook = openpyxl.load_workbook(_extract_xml(content), read_only=True, data_only=True, keep_links=False)
        for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # Some programs declare too few rows, and the rest would be lost.
            records = sheets[sheet.title] = []
            for line_number, row in enumerate(sheet.rows, 1):
                cell_count += len(row) + 1
                character_count += sum(len(cell.value) for cell in row if isinstance(cell.value, str))
                check_table_limit(cell_count, MAX_WORKBOOK_CELLS, "cells")
                check_table_limit(character_count, MAX_TABLE_BYTES, "characters")
                if any(
                    cells := [
                        "" if cell.value is None else _format_cell(cell.value, cell.number_format) for cell in row
                    ]
                ):
                    records.append((line_number, cells))
    except WinceError:
        raise
    except Exception as error:  # openpyxl has no exception type for malformed content.
        raise WinceError("bad_table", INVALID_WORKBOOK_MESSAGE) from error
    return sheets


def write_workbook(file: BinaryIO, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` as one sheet. A string is stored as text, never as a formula."""
    sheet = (workbook := openpyxl.Workbook(write_only=True)).create_sheet()

    def create_text_cell(text: str) -> object:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("?", text.encode(errors="replace").decode()))
        cell.data_type = "s"
        return cell

    for row in rows:
        sheet.append([create_text_cell(value) if isinstance(value, str) else value for value in row])
    workbook.save(file)


class _ReadLimitedBuffer(io.BytesIO):
    """Limits the total of all reads, because any number of sheets can refer to the same archive member."""

    def __init__(self, content: bytes, max_read_bytes: int) -> None:
        super().__init__(content)
        self._remaining_bytes = max_read_bytes

    def read(self, size: int | None = -1, /) -> bytes:
        self._remaining_bytes -= len(chunk := super().read(size))
        if self._remaining_bytes < 0:
            raise WinceError("bad_table", INVALID_WORKBOOK_MESSAGE)
        return chunk


def _extract_xml(content: bytes) -> io.BytesIO:
    """Return an uncompressed copy of the archive `content`, checked against the limits. Pictures are left empty."""
    buffer, element_count = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(buffer, "w") as copy:
        members = {member.filename: member for member in archive.infolist()}
        sizes = {name: member.file_size * name.lower().endswith((".xml", ".rels")) for name, member in members.items()}
        check_table_limit(sum(sizes.values()), MAX_TABLE_BYTES, "decompressed bytes")
        for name, member in members.items():
            # zipfile bounds its output only for these methods, and only if `read` is given a size.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise WinceError("bad_table", INVALID_WORKBOOK_MESSAGE)
            with archive.open(member) as file:
                copy.writestr(name, xml := file.read(sizes[name]))
            markup = xml.replace(b"\0", b"")  # UTF-16 markup is then ASCII.
            if b"<!DOCTYPE" in markup:  # Its entities could expand past the limits.
                raise WinceError("bad_table", INVALID_WORKBOOK_MESSAGE)
            element_count += markup.count(b"<") - markup.count(b"</")
            check_table_limit(element_count, MAX_WORKBOOK_ELEMENTS, "XML elements")
    # openpyxl reads a sheet at most twice: for its dimensions, and for its rows.
    return _ReadLimitedBuffer(buffer.getvalue(), max_read_bytes=3 * buffer.tell())


def _format_cell(value: object, number_format: str | None) -> str:
    """Return `value` as text, with the leading zeros that `number_format` displays."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float() if abs(value) >= 10**MAX_EXACT_DIGITS:
            return f"{value:E}"
        case int() | float() if value == int(value):
            digit_count = (
                number_format.count("0") if number_format and ZERO_PADDED_FORMAT.fullmatch(number_format) else 0
            )
            return str(int(value)).zfill(min(digit_count, MAX_EXACT_DIGITS))
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case _:
            return strip_cell(str(value))
