"""Build xlsx workbooks."""

import io

import openpyxl


def build_workbook(**rows_by_title):
    """Return the bytes of a workbook with a sheet for each argument. A tuple cell is (value, number format)."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in rows_by_title.items():
        sheet = workbook.create_sheet(title)
        for row_number, row in enumerate(rows, 1):
            for column_number, cell in enumerate(row, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, None)
                target = sheet.cell(row_number, column_number, value)
                target.number_format = number_format or target.number_format
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()
