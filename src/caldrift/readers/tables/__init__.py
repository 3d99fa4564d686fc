"""Reads a table as people really save it: CSV, TSV, JSONL, JSON, Parquet or xlsx. Every cell stays text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from caldrift.readers.tables.files import MAX_BYTES, locate, read_text
from caldrift.readers.tables.grids import grid_rows
from caldrift.readers.tables.records import read_records, record_rows
from caldrift.readers.tables.row import Columns, Row, is_missing, plain_name

__all__ = ["MAX_BYTES", "Columns", "Row", "is_missing", "locate", "plain_name", "read_rows", "read_text"]


def read_rows(path: Path, columns: Columns, required: Sequence[str], limit: int = MAX_BYTES) -> Iterator[Row]:
    records = read_records(path, limit)
    return grid_rows(path, columns, required, limit) if records is None else record_rows(records, columns, required)
