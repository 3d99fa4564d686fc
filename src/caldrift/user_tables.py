"""Reads a CSV, TSV or JSONL file as people really save them. Every cell stays text."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from caldrift import paths
from caldrift.errors import CaldriftError

MAX_BYTES = 2**30
_TITLE_ROWS = 30
Columns = Mapping[str, Sequence[str]]  # Our name for a column -> the headers that may stand for it, best first.


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, str]  # Only the columns that the file has.
    separator: str = ","

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: str) -> CaldriftError:
        return CaldriftError(f"{self.where}: {problem}")

    def decimal(self, column: str) -> str:
        """The cell, with a decimal comma made a point. A question of thousands or decimals is not guessed."""
        cell = self.get(column)
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
            if self.separator == ";":
                options = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
                raise self.error(f"{column} {cell!r} could be {options}; write it as one of those")
            return cell.replace(",", "")
        return cell.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", cell) else cell


def plain_name(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def locate(file: str | Path) -> Path:
    return paths.root() / Path(file).expanduser()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        if not path.is_file():
            raise CaldriftError(f"there is no file {paths.shown(path)!r}")
        if path.stat().st_size > limit:
            raise CaldriftError(f"{path.name} is larger than the limit of {limit // 2**20} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CaldriftError(f"{path.name} is not UTF-8 text; save it as 'CSV UTF-8' or as UTF-8 JSONL") from None
    except OSError as fault:
        raise CaldriftError(f"cannot read {path.name}: {fault.strerror}") from None


def _positions(headers: Sequence[str], columns: Columns, where: str = "") -> dict[str, int]:
    names, found = [plain_name(header) for header in headers], {}
    for column, candidates in columns.items():
        if (name := next((plain_name(c) for c in candidates if plain_name(c) in names), None)) is not None:
            if where and names.count(name) > 1:
                raise CaldriftError(f"{where}: two columns are named {name!r}")
            found[column] = names.index(name)
    return found


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)


def _json_rows(name: str, text: str, columns: Columns, required: Sequence[str]) -> Iterator[Row]:
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            parsed = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
        except json.JSONDecodeError as fault:
            raise CaldriftError(f"{name}, line {number + fault.lineno - 1}: not valid JSON ({fault.msg})") from None
        for item, record in enumerate(parsed if is_array else [parsed], 1):
            where = f"{name}, item {item}" if is_array else f"{name}, line {number}"
            if not isinstance(record, dict):
                raise CaldriftError(f"{where}: expected a JSON object")
            values, positions = list(record.values()), _positions(list(record), columns, where)
            if missing := [columns[column][0] for column in required if column not in positions]:
                raise CaldriftError(f"{where}: no field {missing[0]!r}; it has {', '.join(record)[:200]}")
            yield Row(where, {column: _cell(values[at]) for column, at in positions.items()})


def _find_header(name: str, text: str, columns: Columns, required: Sequence[str]) -> tuple[str, int]:
    """The separator and the row that name the most of our columns, the required ones among them."""
    candidates = []
    for separator in ",;\t|":
        for index, row in enumerate(islice(csv.reader(io.StringIO(text[: 2**16]), delimiter=separator), _TITLE_ROWS)):
            found = _positions(row, columns)
            candidates.append((found.keys() >= set(required), len(found), -index, len(row), separator, row))
    complete, count, index, _, separator, row = max(candidates)
    if not complete or not count:
        missing = [columns[column][0] for column in required if column not in _positions(row, columns)]
        problem = f"has no column {missing[0]!r}" if missing else "has no column that is recognised"
        raise CaldriftError(f"{name} {problem}; its header seems to be: {' '.join(', '.join(row).split())[:200]}")
    return separator, -index


def _delimited_rows(name: str, text: str, columns: Columns, required: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    separator, title_rows = _find_header(name, text, columns, required)
    # Tab-separated files are often written without any quoting, so a quotation mark there may be just text.
    quoting = csv.QUOTE_NONE if separator == "\t" and re.search(r'(?m)(^|\t)"[^"\t\n]*"[^"\t\n]', text) else 0
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
    line = 0
    try:
        header = [cell.strip() for cell in next(islice(reader, title_rows, None))]
        positions, line = _positions(header, columns, name), reader.line_num
        width = max(at for at, cell in enumerate(header, 1) if cell)
        for cells in reader:
            where, line = f"{name}, line {line + 1}", reader.line_num
            cells = [cell.strip() for cell in cells]
            if any(cells[width:]):
                raise CaldriftError(f"{where}: more cells than the header has; quote any text that holds {separator!r}")
            if any(cells) and cells != header:
                yield Row(where, {c: cells[at] if at < len(cells) else "" for c, at in positions.items()}, separator)
    except csv.Error as fault:
        raise CaldriftError(
            f"{name}, line {line + 1}: a quotation mark is misplaced or never closed ({fault})"
        ) from None


def read_rows(path: Path, columns: Columns, required: Sequence[str], limit: int = MAX_BYTES) -> Iterator[Row]:
    text = read_text(path, limit)
    if not text.strip():
        raise CaldriftError(f"{path.name} is empty")
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"')
    return (_json_rows if is_json else _delimited_rows)(path.name, text, columns, required)
