"""Tables whose rows are records, which may be nested: JSONL, JSON and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from caldrift.errors import CaldriftError
from caldrift.readers.tables.files import check_file, missing_extra, read_text
from caldrift.readers.tables.row import Columns, Row, positions, unused

Record = tuple[str, dict[str, Any]]  # Where it is, and its fields.
_ABSENT = object()


def _decoded(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except json.JSONDecodeError as fault:
        raise CaldriftError(f"{name}, line {first_line + fault.lineno - 1}: not valid JSON ({fault.msg})") from None
    except RecursionError:
        raise CaldriftError(f"{name}, line {first_line}: the JSON is nested too deeply") from None


def _json_values(name: str, text: str) -> Iterator[tuple[str, Any]]:
    first_line = text.lstrip().partition("\n")[0].rstrip()
    if not first_line.startswith("[") and not first_line.endswith(("{", "[", ",")):
        lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
        yield from ((f"{name}, line {number}", _decoded(line, name, number)) for number, line in lines)
    elif isinstance(document := _decoded(text, name, 1), list):
        yield from ((f"{name}, item {number}", item) for number, item in enumerate(document, 1))
    else:
        yield name, document


def _json_records(path: Path, limit: int) -> Iterator[Record]:
    if not (text := read_text(path, limit)).strip():
        raise CaldriftError(f"{path.name} is empty")
    for where, value in _json_values(path.name, text):
        if not isinstance(value, dict):
            raise CaldriftError(f"{where}: expected a JSON object")
        yield where, value


def _parquet_records(path: Path) -> Iterator[Record]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise missing_extra(path, "parquet", "pyarrow") from None
    try:
        rows = (row for batch in parquet.ParquetFile(path).iter_batches(4096) for row in batch.to_pylist())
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
    with path.open("rb") as file:
        opens_as_json = re.match(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"', file.read(4096))
    is_json = opens_as_json or path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    return _json_records(path, limit) if is_json else None


def text_of(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(text_of, value))
    if isinstance(value, bool | dict):
        return json.dumps(value, default=str)
    if isinstance(value, float):  # A column of integers with a gap in it is stored as floats.
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def at_path(value: Any, path: str, default: Any = None) -> Any:
    """What a dotted path such as choices.0.message.content leads to."""
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            return default
    return value


def row_of(where: str, values: dict[str, Any], ignored: tuple[str, ...] = ()) -> Row:
    lists = {column: tuple(map(text_of, value)) for column, value in values.items() if isinstance(value, list)}
    return Row(where, {column: text_of(value) for column, value in values.items()}, lists=lists, ignored=ignored)


def _unwrapped(records: Iterable[Record], columns: Columns) -> Iterator[Record]:
    """A file that is one object may hold its rows under one key, as in {"model": "m", "results": [...]}."""
    records = iter(records)
    head = list(islice(records, 2))
    where, document = head[0] if len(head) == 1 else ("", {})
    tables = [k for k, v in document.items() if v and isinstance(v, list) and all(isinstance(row, dict) for row in v)]
    if len(tables) != 1 or _fit(document[tables[0]][0], columns) <= _fit(document, columns):
        return chain(head, records)
    shared = {name: value for name, value in document.items() if name != tables[0]}
    return ((f"{where}, item {number}", shared | row) for number, row in enumerate(document[tables[0]], 1))


def _fit(record: dict[str, Any], columns: Columns) -> int:
    nested = (names[0] for names in columns.values() if "." in names[0])
    return len(positions(list(record), columns)) + sum(at_path(record, name) is not None for name in nested)


def record_rows(records: Iterable[Record], columns: Columns, required: Sequence[str]) -> Iterator[Row]:
    """A required dotted path may be absent from some records, as a failed call has no reply, but not from all."""
    dotted = {column: names[0] for column, names in columns.items() if "." in names[0]}
    roots = {path.partition(".")[0] for path in dotted.values()}
    layouts: dict[tuple[str, ...], tuple[dict[str, int], tuple[str, ...]]] = {}
    never_seen, first = {column for column in required if column in dotted}, None
    for where, record in _unwrapped(records, columns):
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
