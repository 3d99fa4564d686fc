"""Tells a tool's log from a table, and gives either as rows under our column names."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from caldrift.errors import CaldriftError
from caldrift.readers.logs import inspect_ai, lm_eval, openai_batch
from caldrift.readers.logs.entry import Entry
from caldrift.readers.logs.settings import FIELDS, ImportSettings
from caldrift.readers.tables import MAX_BYTES, Row, locate
from caldrift.readers.tables.grids import grid_rows
from caldrift.readers.tables.records import at_path, read_records, record_rows, row_of

_LOGS = (inspect_ai, lm_eval, openai_batch)  # Each has a NAME, `recognises(record)` and `read(records)`.


class Source(NamedTuple):
    rows: Iterator[Row]
    log: str | None = None  # What kind of log it is. A table has none.


def _log_rows(entries: Iterator[Entry], kind: str, settings: ImportSettings) -> Iterator[Row]:
    """What the user names wins over what the reader found."""
    overridden = {"model"} & settings.model_fields_set | ({"gold"} if "correct" in settings.columns else set())
    never_seen, where = dict(settings.columns), locate(settings.file).name
    try:
        for where, fields, original in entries:
            mapped = {ours: at_path(original, path) for ours, path in settings.columns.items()}
            never_seen = {ours: path for ours, path in never_seen.items() if mapped[ours] is None}
            yield row_of(where, {name: value for name, value in fields.items() if name not in overridden} | mapped)
    except (LookupError, TypeError, AttributeError) as fault:
        raise CaldriftError(
            f"at or after {where}: this looks like {kind}, but is not laid out so ({fault!r})"
        ) from None
    if never_seen:
        raise CaldriftError(f"no record of {locate(settings.file).name} has the field {min(never_seen.values())!r}")


def open_source(settings: ImportSettings) -> Source:
    path = locate(settings.file)
    taken = {header.casefold() for header in settings.columns.values()}
    columns = {name: (name,) for name in FIELDS if name not in taken} | {k: (v,) for k, v in settings.columns.items()}
    records = inspect_ai.open_archive(path) if path.suffix.lower() == ".eval" else read_records(path, MAX_BYTES)
    if records is None:
        return Source(grid_rows(path, columns, list(settings.columns), MAX_BYTES))
    if first := next(records, None):
        records = chain([first], records)
        for log in _LOGS:
            if log.recognises(first[1]):
                return Source(_log_rows(log.read(records), log.NAME, settings), log.NAME)
    return Source(record_rows(records, columns, list(settings.columns)))
