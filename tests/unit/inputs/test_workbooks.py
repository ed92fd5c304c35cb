"""Workbook cells are read as a spreadsheet displays them, and an unreadable table names its cause."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlwt

import ghfr
from ghfr.inputs.manifests.column_mapping import Upload
from ghfr.inputs.manifests.number_formats import format_identifier
from ghfr.inputs.manifests.table_reader import read_table
from ghfr.inputs.sample_discovery import list_photos


def save_workbook(workbook):
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def build_xlsx(rows, formats=(), merged_ranges=()):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes", "=1+1"])
    sheet = workbook.create_sheet("Bookings")
    for row in rows:
        sheet.append(row)
    for reference, format_code in dict(formats).items():
        sheet[reference].number_format = format_code
    for merged_range in merged_ranges:
        sheet.merge_cells(merged_range)
    return save_workbook(workbook)


def replace_sheet_xml(content, old_xml, new_xml):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        assert old_xml in source.read("xl/worksheets/sheet2.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old_xml, new_xml))
    return file.getvalue()


def build_ods(*rows):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Bookings">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def build_ods_cell(text, value=None, attributes=""):
    value_attributes = '"string"' if value is None else f'"float" office:value="{value}"'
    paragraph = f"<text:p>{text}</text:p>"
    return f"<table:table-cell office:value-type={value_attributes} {attributes}>{paragraph}</table:table-cell>"


def read_rows(content, name="export.xlsx"):
    return [cells for _, cells in read_table(Upload(name, content), [ghfr.Layout()]).rows]


@pytest.mark.parametrize(
    ("value", "format_code", "expected"),
    [
        (123, "000000", "000123"),
        (0, "000", "000"),
        (12345, "000", "12345"),
        (1234, "00-000", "01-234"),
        (12, '"S"0000', "S0012"),
        (12, r"\S0000_)", "S0012"),
        (12, '"S;"General', "S;12"),
        (1.5, "00.00", "01.50"),
        (12, "[Red][$-409]000;-000", "012"),
        (1234567, "[<=9999999]###-####;(###) ###-####", "123-4567"),
        (2341234567, "[<=9999999]###-####;(###) ###-####", "(234) 123-4567"),
        ("x1", '"S"@', "Sx1"),
        ("12", "000000", None),
        (7.4, "000", None),
        (1234, "#,##0", None),
        (10, "0.00", None),
        (12, "00%", None),
    ],
)
def test_number_format_produces_identifier(value, format_code, expected):
    assert format_identifier(value, format_code) == expected


EXPECTED_ROWS = [["1.jpg", "000123", "80", "007"], ["2.jpg", "000123", "10.25", ""]]


def test_xlsx_formats_and_merged_ranges_are_applied():
    rows = [["Title"], ["path", "subject", "weight", "cell"], ["1.jpg", 123, 80, 7], ["2.jpg", None, 10.25]]
    formats = {"B3": "000000", "C3": '0" kg"', "C4": "0", "D3": "000"}
    assert read_rows(build_xlsx(rows, formats, ["A1:D1", "B3:B5"])) == EXPECTED_ROWS


def test_xls_formats_and_merged_ranges_are_applied():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Bookings")
    for column, name in enumerate(["path", "subject", "weight", "cell"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 1, 1, 123, xlwt.easyxf(num_format_str="000000"))
    cells = (1, 0, "1.jpg", "@"), (1, 2, 80, '0" kg"'), (1, 3, 7, "000"), (2, 0, "2.jpg", "@"), (2, 2, 10.25, "0")
    for row, column, value, format_code in cells:
        sheet.write(row, column, value, xlwt.easyxf(num_format_str=format_code))
    assert read_rows(save_workbook(workbook), "export.xls") == EXPECTED_ROWS


def test_ods_formats_merged_ranges_and_formulas_are_handled():
    rows = [
        [build_ods_cell("path"), build_ods_cell("subject"), build_ods_cell("weight"), build_ods_cell("cell")],
        [
            build_ods_cell("1.jpg"),
            build_ods_cell("000123", 123, 'table:number-rows-spanned="2"'),
            build_ods_cell("80 kg", 80),
            build_ods_cell("007", 7),
        ],
        [build_ods_cell("2.jpg"), "<table:covered-table-cell/>", build_ods_cell("10", 10.25)],
    ]
    assert read_rows(build_ods(*rows), "export.ods") == EXPECTED_ROWS
    with pytest.raises(ghfr.GhfrError, match=r"no stored result.*A4"):
        read_rows(build_ods(*rows, ['<table:table-cell table:formula="of:=A2"/>']), "export.ods")


def test_merged_heading_is_not_repeated_across_columns():
    content = build_xlsx([["path", "subject"], ["North"], ["1.jpg", "A"]], merged_ranges=["A2:B2"])
    assert read_rows(content) == [["North", ""], ["1.jpg", "A"]]


@pytest.mark.parametrize("placeholder", [b"<v></v>", b"<v>0</v>", b""])
def test_formula_without_stored_result_is_rejected(placeholder):
    content = build_xlsx([["path", "subject"], ["1.jpg", "A"], ["=A2", "=B2"]])
    with pytest.raises(ghfr.GhfrError, match=r"2 formulas with no stored result.*A3 of sheet 'Bookings'") as raised:
        read_rows(replace_sheet_xml(content, b"<v />", placeholder))
    assert raised.value.code == "uncalculated_formula"


def test_formula_with_stored_result_is_read():
    content = build_xlsx([["path", "subject", "note"], ["1.jpg", "=3+4", '=""']], {"B2": "000"})
    content = replace_sheet_xml(content, b"<f>3+4</f><v />", b"<f>3+4</f><v>7</v>")
    assert read_rows(replace_sheet_xml(content, b'><f>""</f>', b' t="str"><f>""</f>')) == [["1.jpg", "007", ""]]


@pytest.mark.parametrize("name", ["export.xlsx", "export.csv"])
def test_error_value_is_not_a_path_or_subject(tmp_path, name):
    rows = [["path", "subject"], ["#REF!", "#REF!"], ["1.jpg", "#N/A"]]
    content = build_xlsx(rows) if name.endswith("xlsx") else "\n".join(map(",".join, rows)).encode()
    Path(tmp_path, name).write_bytes(content)
    with pytest.raises(ghfr.GhfrError, match=r"(?s)row 2: the path is .* #REF!.*row 3: the subject is .* #N/A"):
        list_photos(tmp_path / name)


def test_workbook_with_csv_extension_is_read():
    assert read_rows(build_xlsx([["path", "subject"], ["1.jpg", "A"]]), "export.csv") == [["1.jpg", "A"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,subject" + "".join(f",c{index}" for index in range(99_998)), "100,000 columns in row 1"),
        ("path,subject,note\n1.jpg,A," + "x" * 200_000, "cell of over 131,072 characters in row 2"),
    ],
    ids=["columns", "cell"],
)
def test_oversized_csv_names_the_limit(text, message):
    with pytest.raises(ghfr.GhfrError, match=message):
        read_rows(text.encode(), "export.csv")


def test_long_csv_header_within_column_limit_is_read():
    header = "path,subject" + "".join(f",long_column_{index}" for index in range(10_000))
    assert read_rows(f"{header}\n1.jpg,A".encode(), "export.csv") == [["1.jpg", "A"]]
