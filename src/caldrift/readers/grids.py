"""Tables whose rows are cells under a header: CSV, TSV and xlsx. Every cell stays text."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from caldrift.errors import CaldriftError
from caldrift.readers import tables
from caldrift.readers.rows import Columns, Row, positions, unused
from caldrift.readers.tables import MAX_BYTES, check_rows, opened, read_text

Line = tuple[str, list[str]]  # Where it is, and its cells.
_TITLE_ROWS = 30
_TOTALS = re.compile(r"(?:grand )?(?:totals?|sum|average|avg|mean|overall)(?: ?\(.*\))?:?", re.I)


def _find_header(
    name: str, readings: Mapping[str, Iterable[list[str]]], columns: Columns, required: Sequence[str]
) -> tuple[str, int]:
    """The reading (a separator or a sheet) and the row that name the most of our columns, the required among them."""
    candidates = []
    for reading, rows in readings.items():
        for index, row in enumerate(islice(rows, _TITLE_ROWS)):
            found = positions(row, columns)
            candidates.append(((found.keys() >= set(required), len(found), -index, len(row)), reading, row))
    if not candidates:
        raise CaldriftError(f"{name} is empty")
    (complete, count, index, _), reading, row = max(candidates, key=lambda candidate: candidate[0])
    if not complete or not count:
        missing = [columns[column][0] for column in required if column not in positions(row, columns)]
        problem = f"has no column {missing[0]!r}" if missing else "has no column that is recognised"
        raise CaldriftError(f"{name} {problem}; its header seems to be: {' '.join(', '.join(row).split())[:200]}")
    return reading, -index


def _without_totals(lines: Iterable[Line]) -> Iterator[Line]:
    """Refuses a table that ends in rows such as "Total, , 41, 0.82". Anywhere else, such a row is data."""
    held: list[Line] = []
    labels = set()
    for where, cells in lines:
        label = next(filter(None, cells), "")
        if _TOTALS.fullmatch(label) and label not in labels:
            labels.add(label)
            if all(re.fullmatch(r"[-\d.,% ]*", cell) for cell in cells if cell != label):
                held.append((where, cells))
                continue
        if label:
            yield from held
            held.clear()
            yield where, cells
    if held:
        raise CaldriftError(f"{held[0][0]}: this looks like a row of totals, and not like data; delete it")


def _rows(
    lines: Iterator[Line],
    columns: Columns,
    separator: str,
    also_ignored: Sequence[str] = (),
    decimal_comma: bool = False,
) -> Iterator[Row]:
    where, header = next(lines)
    found, width = positions(header, columns, where), max(at for at, cell in enumerate(header, 1) if cell)
    ignored = (*unused(header, found), *also_ignored)
    for where, cells in _without_totals(lines):
        if any(cells[width:]):
            raise CaldriftError(f"{where}: more cells than the header has; quote any text that holds {separator!r}")
        if cells != header and "".join(cells) != "```":  # A table that was copied from a chat ends in a fence.
            chosen = {column: cells[at] if at < len(cells) else "" for column, at in found.items()}
            yield Row(where, chosen, separator, {}, ignored, decimal_comma)


def _delimited_lines(name: str, text: str, separator: str) -> Iterator[Line]:
    # Tab-separated files are often written without any quoting, so a quotation mark there may be just text.
    quoting = csv.QUOTE_NONE if separator == "\t" and re.search(r'(?m)(^|\t)"[^"\t\n]*"[^"\t\n]', text) else 0
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
    line = 0
    try:
        for cells in reader:
            where, line = f"{name}, line {line + 1}", reader.line_num
            yield where, [cell.strip() for cell in cells]
    except csv.Error as fault:
        raise CaldriftError(
            f"{name}, line {line + 1}: a quotation mark is misplaced or never closed ({fault})"
        ) from None


def _delimited_rows(path: Path, columns: Columns, required: Sequence[str], limit: int) -> Iterator[Row]:
    name, text = path.name, read_text(path, limit)
    csv.field_size_limit(MAX_BYTES)
    start = text[: 2**16] if text.strip() else ""
    readings = {separator: csv.reader(io.StringIO(start), delimiter=separator) for separator in "|;,\t"}
    separator, title_rows = _find_header(name, readings, columns, required)
    if text.count("\n") > tables.MAX_ROWS:
        with opened(path) as file:
            check_rows(path, sum(map(any, islice(csv.reader(file, delimiter=separator), title_rows + 1, None))))
    # Where commas separate, a quoted 2,3 is a list. 1,250 could be either, so it tells nothing.
    with_comma = rf'(?m)(?:^|[{separator}]) ?"?-?(?:0,\d+|[\d.]+,(?:\d\d?|\d{{4,}})) ?%?"? ?(?:$|[{separator}])'
    decimal_comma = separator != "," and bool(re.search(with_comma, text))
    lines = islice(_delimited_lines(name, text, separator), title_rows, None)
    return _rows(lines, columns, separator, decimal_comma=decimal_comma)


def _shown(cell: Any) -> str:
    """A spreadsheet's cell as text. 85% is stored as 0.85, and keeps its sign here."""
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value * 100:.15g}%" if "%" in cell.number_format else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _fill_merged_cells(sheet: Any) -> None:
    """A cell that was merged down a column stands for its value in each of those rows."""
    for merged in list(sheet.merged_cells.ranges):
        sheet.unmerge_cells(merged.coord)
        first = sheet.cell(merged.min_row, merged.min_col)
        for row in range(merged.min_row + 1, min(merged.max_row, sheet.max_row) + 1):
            sheet.cell(row, merged.min_col, first.value).number_format = first.number_format


def _sheet_rows(path: Path, columns: Columns, required: Sequence[str]) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:  # The quick, read-only mode does not show merged cells.
            has_merged = any(b"mergeCell " in archive.read(name) for name in archive.namelist() if "sheets/" in name)
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
            book = load_workbook(path, read_only=not has_merged, data_only=True)
    except (BadZipFile, KeyError, ValueError, SyntaxError) as fault:
        raise CaldriftError(f"{path.name} is not a readable xlsx workbook ({fault})") from None
    try:
        for sheet in book.worksheets if has_merged else ():
            _fill_merged_cells(sheet)
        sheets = {sheet.title: ([_shown(cell) for cell in row] for row in sheet.rows) for sheet in book.worksheets}
        heads = {title: list(islice(rows, _TITLE_ROWS)) for title, rows in sheets.items()}
        title, title_rows = _find_header(path.name, heads, columns, required)
        lines = ((f"{path.name}, row {n}", cells) for n, cells in enumerate(chain(heads[title], sheets[title]), 1))
        others = [f"all of sheet {other}" for other, head in heads.items() if other != title and any(map(any, head))]
        yield from _rows(islice(lines, title_rows, None), columns, ",", others)
    finally:
        book.close()


def grid_rows(path: Path, columns: Columns, required: Sequence[str], limit: int) -> Iterator[Row]:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _sheet_rows(path, columns, required)
    return _delimited_rows(path, columns, required, limit)
