"""Reads a table as people really save it: CSV, TSV, JSONL, JSON, Parquet or xlsx. Every cell stays text."""

import csv
import gzip
import io
import json
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from caldrift import paths
from caldrift.errors import CaldriftError
from caldrift.readers.rows import Columns, Row, at_path, positions, row_of, unused

MAX_BYTES, MAX_ROWS = 2**30, 3_000_000
Line = tuple[str, list[str]]  # Where it is, and its cells.
Record = tuple[str, dict[str, Any]]  # Where it is, and its fields.
_UNREAD = (".xls", ".ods", ".numbers", ".zip", ".pkl", ".pickle", ".arrow", ".feather")
_TITLE_ROWS = 30
_TOTALS = re.compile(r"(?:grand )?(?:totals?|sum|average|avg|mean|overall)(?: ?\(.*\))?:?", re.I)
_ABSENT = object()


def locate(file: str | Path) -> Path:
    return paths.root() / Path(file).expanduser()


def check_file(path: Path, limit: int = MAX_BYTES) -> None:
    if not path.is_file():
        raise CaldriftError(f"there is no file {paths.shown(path)!r}")
    if path.stat().st_size > limit:
        raise CaldriftError(f"{path.name} is larger than the limit of {limit // 2**20} MB")
    if path.suffix.lower() in _UNREAD:
        raise CaldriftError(f"{path.name}: {path.suffix} files are not read; give CSV, JSONL, JSON, Parquet or xlsx")


@contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise CaldriftError(f"{path.name} is not UTF-8 text; save it as 'CSV UTF-8' or as UTF-8 JSONL") from None
    except (OSError, EOFError, zlib.error) as fault:
        raise CaldriftError(f"cannot read {path.name}: {getattr(fault, 'strerror', None) or fault}") from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    check_file(path, limit)
    with _opened(path) as file:
        text = "".join(islice(iter(lambda: file.read(2**20), ""), limit // 2**20 + 1))
    if len(text) > limit:
        raise CaldriftError(f"{path.name} unpacks to more than the limit of {limit // 2**20} MB")
    return text


def _check_rows(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise CaldriftError(f"{path.name} has more than the limit of {MAX_ROWS:,} rows")


def read_rows(path: Path, columns: Columns, required: Sequence[str], limit: int = MAX_BYTES) -> Iterator[Row]:
    records = read_records(path, limit)
    if records is None:
        return grid_rows(path, columns, required, limit)
    return record_rows(unwrapped(records, columns), columns, required)


# Grids, whose rows are cells under a header: delimited text and xlsx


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
        if cells != header:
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
    if text.count("\n") > MAX_ROWS:
        with _opened(path) as file:
            _check_rows(path, sum(map(any, islice(csv.reader(file, delimiter=separator), title_rows + 1, None))))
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


# Records, which may be nested: JSONL, JSON and Parquet


def decoded(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except json.JSONDecodeError as fault:
        raise CaldriftError(f"{name}, line {first_line + fault.lineno - 1}: not valid JSON ({fault.msg})") from None
    except RecursionError:
        raise CaldriftError(f"{name}, line {first_line}: the JSON is nested too deeply") from None


def _json_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    name, first_line = path.name, text.lstrip().partition("\n")[0].rstrip()
    if not first_line.startswith("[") and not first_line.endswith(("{", "[", ",")):
        if text.count("\n") >= MAX_ROWS:
            _check_rows(path, text.count("\n{") + 1)
        lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
        yield from ((f"{name}, line {number}", decoded(line, name, number)) for number, line in lines)
    elif isinstance(document := decoded(text, name, 1), list):
        _check_rows(path, len(document))
        yield from ((f"{name}, item {number}", item) for number, item in enumerate(document, 1))
    else:
        yield name, document


def _json_records(path: Path, limit: int) -> Iterator[Record]:
    if not (text := read_text(path, limit)).strip():
        raise CaldriftError(f"{path.name} is empty")
    for where, value in _json_values(path, text):
        if not isinstance(value, dict):
            raise CaldriftError(f"{where}: expected a JSON object")
        yield where, value


def _parquet_records(path: Path) -> Iterator[Record]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise CaldriftError(f"reading {path.name} needs pyarrow: run `pip install pyarrow` beside caldrift") from None
    try:
        file = parquet.ParquetFile(path)
        _check_rows(path, file.metadata.num_rows)
        rows = (row for batch in file.iter_batches(4096) for row in batch.to_pylist())
        yield from ((f"{path.name}, row {number}", row) for number, row in enumerate(rows, 1))
    except (ArrowException, OSError) as fault:
        raise CaldriftError(
            f"{path.name} is not a readable Parquet file ({' '.join(str(fault).split())[:100]})"
        ) from None


def read_records(path: Path, limit: int) -> Iterator[Record] | None:
    """None for a file that is a grid of cells."""
    check_file(path, limit)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet_records(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return None
    with _opened(path) as file:
        opens_as_json = re.match(r'\s*(?:\[\s*)?\{\s*"', file.read(4096))
    is_json = opens_as_json or path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    return _json_records(path, limit) if is_json else None


def _tables_in(where: str, document: dict[str, Any]) -> Iterator[list[Record]]:
    """The ways in which one JSON object may hold a table."""
    values = list(document.values())
    tables = [k for k, v in document.items() if v and isinstance(v, list) and all(isinstance(row, dict) for row in v)]
    if len(tables) == 1:  # {"model": "m", "results": [...]}
        shared = {name: value for name, value in document.items() if name != tables[0]}
        yield [(f"{where}, item {number}", shared | row) for number, row in enumerate(document[tables[0]], 1)]
    if values and all(isinstance(value, dict) for value in values):
        is_numbered = list(document) == list(map(str, range(len(document))))  # Then the keys are no ids.
        yield [
            (
                f"{where}, key {key}",
                row if is_numbered or row.keys() & {"id", "question_id"} else row | {"question_id": key},
            )
            for key, row in document.items()
        ]
        if all(value.keys() == values[0].keys() for value in values):  # A column a key, as pandas' to_json() writes.
            yield [(f"{where}, row {at}", {name: cells[at] for name, cells in document.items()}) for at in values[0]]
    if document.keys() >= {"columns", "data"} and all(isinstance(value, list) for value in values):  # Its "split".
        names, rows = list(map(str, document["columns"])), (row for row in document["data"] if isinstance(row, list))
        yield [(f"{where}, row {at}", dict(zip(names, row, strict=False))) for at, row in enumerate(rows)]


def _fit(record: dict[str, Any], columns: Columns) -> int:
    """How many of our columns a record has a cell for."""
    nested = (names[0] for names in columns.values() if "." in names[0])
    cells = [name for name, value in record.items() if not isinstance(value, dict)]
    return len(positions(cells, columns)) + sum(at_path(record, name) is not None for name in nested)


def unwrapped(records: Iterable[Record], columns: Columns) -> Iterator[Record]:
    """A file that is one object is read in the way that finds the most of our columns."""
    records = iter(records)
    head = list(islice(records, 2))
    if len(head) != 1:
        return chain(head, records)
    return iter(max(filter(None, [head, *_tables_in(*head[0])]), key=lambda table: _fit(table[0][1], columns)))


def record_rows(records: Iterable[Record], columns: Columns, required: Sequence[str]) -> Iterator[Row]:
    """A required dotted path may be absent from some records, as a failed call has no reply, but not from all."""
    dotted = {column: names[0] for column, names in columns.items() if "." in names[0]}
    roots = {path.partition(".")[0] for path in dotted.values()}
    layouts: dict[tuple[str, ...], tuple[dict[str, int], tuple[str, ...]]] = {}
    never_seen, first = {column for column in required if column in dotted}, None
    for where, record in records:
        if (names := tuple(record)) not in layouts:
            found = positions(names, columns, where)
            if missing := [columns[column][0] for column in required if column not in found.keys() | dotted.keys()]:
                raise CaldriftError(f"{where}: no field {missing[0]!r}; it has {', '.join(record)[:200]}")
            layouts[names] = found, tuple(name for name in unused(names, found) if name not in roots)
        found, ignored = layouts[names]
        values = {column: at_path(record, path, _ABSENT) for column, path in dotted.items()}
        values |= {column: record[names[at]] for column, at in found.items()}
        never_seen -= {column for column, value in values.items() if value is not _ABSENT}
        first = first or names
        yield row_of(where, {column: None if v is _ABSENT else v for column, v in values.items()}, ignored)
    if first and never_seen:
        raise CaldriftError(
            f"no record has the field {dotted[min(never_seen)]!r}; the first has {', '.join(first)[:200]}"
        )
