import io
from datetime import datetime, time, timedelta

import pytest
from openpyxl import Workbook

from flowmill.core.problem import FlowmillError
from tests.support.rows import rows, values


def workbook(*sheets, formats=None):
    book = Workbook()
    for lines in sheets:
        sheet = book.create_sheet()
        for line in lines:
            sheet.append(line)
        for cell, format in (formats or {}).items():
            sheet[cell].number_format = format
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize(
    ("value", "format", "text"),
    [
        (" 007 ", "@", " 007 "),
        (7, "000", "007"),
        (7, "@", "7"),
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.0#", ".5"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
        (True, "General", "TRUE"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (2500000, '0.0,,"M"', "2.5M"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (99999, "0.00E+00", "1.00E+05"),
        (1.5, "# ?/?", "1.5"),
        (datetime(2024, 1, 2), "mm-dd-yy", "2024-01-02"),
        (datetime(2024, 1, 2, 15, 4), "dd/mm/yyyy hh:mm", "02/01/2024 15:04"),
        (datetime(2024, 1, 2), "[$-409]ddd, mmmm d, yy;@", "Tue, January 2, 24"),
        (time(0, 4, 5), "h:mm:ss AM/PM", "12:04:05 AM"),
        (timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
    ],
)
def test_a_cell_is_the_text_that_the_sheet_shows(value, format, text):
    assert values(workbook([["a"], [value]], formats={"A2": format}), "f.xlsx") == [{"a": text}]


def test_titles_margins_and_blank_rows_are_passed_over():
    data = workbook([["Report"], [], [None, "ID", "Text "], [None, 1, "a"], [], [None, 2]], formats={"C6": "0"})

    assert rows(data, "f.xlsx", "text") == [({"ID": "1", "text": "a"}, 4, None), ({"ID": "2", "text": ""}, 6, None)]
    assert values(data, "f.xlsx") == [{"ID": "1", "Text": "a"}, {"ID": "2", "Text": ""}]


def test_of_two_sheets_the_one_with_the_columns_is_read_or_neither():
    data = workbook([["Read me"], ["first"]], [["text"], ["a"]])

    assert values(data, "f.xlsx", "text") == [{"text": "a"}]
    with pytest.raises(FlowmillError, match="sheet 'Sheet1' or of 'Sheet2'"):
        rows(data, "f.xlsx")


def test_a_formula_with_no_result_fails_its_row():
    broken, sound = rows(workbook([["a", "b"], ["x", "=1+1"], ["y", 2]]), "f.xlsx")

    assert broken.error.startswith("f.xlsx:2: the formula in B2")
    assert sound.value == {"a": "y", "b": "2"}
