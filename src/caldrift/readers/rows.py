"""One row of a user's table, under our names for its columns, and what its cells mean."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from caldrift.errors import CaldriftError

Columns = Mapping[str, Sequence[str]]  # Our name for a column -> the headers that may stand for it, best first.
NOT_ATTEMPTED = "not attempted"  # A status, and a grade that a file may give.
TRUTH = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "correct", "right", "c"), True)
TRUTH |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n", "incorrect", "wrong", "i"), False)
MAX_CATEGORIES = 500
IF_MERGED = "if its cell was merged with the one above, write the value in every row"
_QUOTED = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED.pattern})[\s,]*)*\]")


def plain_name(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def is_missing(cell: str) -> bool:
    """What pandas, R and spreadsheets write for no value. None and Na can be answers, so they are text."""
    return cell in ("", "NA", "<NA>") or cell.lower() in ("nan", "n/a", "#n/a")


def is_absent(cell: str) -> bool:
    """In a column of numbers or flags. As an answer, None is text."""
    return is_missing(cell) or cell.lower() in ("na", "null", "none", "-")


def written_list(cell: str) -> tuple[str, ...] | None:
    """A list of strings as JSON, Python or NumPy writes one into a cell."""
    if not _WRITTEN_LIST.fullmatch(cell):
        return None
    with warnings.catch_warnings(action="error"):  # An unknown escape shows that no program wrote it.
        try:
            return tuple(ast.literal_eval(item).strip() for item in _QUOTED.findall(cell))
        except (SyntaxError, ValueError):
            return None


def positions(headers: Sequence[str], columns: Columns, where: str = "") -> dict[str, int]:
    names, found = [plain_name(header) for header in headers], {}
    for column, candidates in columns.items():
        if (name := next((plain_name(c) for c in candidates if plain_name(c) in names), None)) is not None:
            if where and names.count(name) > 1:
                raise CaldriftError(f"{where}: two columns are named {name!r}")
            found[column] = names.index(name)
    return found


def unused(headers: Sequence[str], found: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(header for at, header in enumerate(headers) if header and at not in found.values())


def notes_on_ignored(headers: Iterable[str]) -> list[str]:
    names = ", ".join(" ".join(header.split()) for header in dict.fromkeys(headers))
    return [f"Columns that were ignored: {names:.600}."] if names else []


def check_categories(count: int, row: "Row") -> None:
    if count > MAX_CATEGORIES:
        raise row.error(f"there are more than {MAX_CATEGORIES} categories; is the column category an id? Rename it")


@dataclass(slots=True)
class Row:
    where: str
    cells: dict[str, str]  # Only the columns that the file has.
    separator: str = ","
    lists: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # The cells that were lists, item by item.
    ignored: tuple[str, ...] = ()  # The file's other columns.
    decimal_comma: bool = False  # Some cell of the file is written as 0,5 is.

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def listed(self, column: str) -> tuple[str, ...]:
        """The items of a list, or of a cell such as red|green."""
        if column in self.lists:
            return self.lists[column]
        items = written_list(cell := self.get(column))
        return tuple(item.strip() for item in cell.split("|") if item.strip()) if items is None else items

    def error(self, problem: str) -> CaldriftError:
        return CaldriftError(f"{self.where}: {problem}")

    def decimal(self, column: str) -> str:
        """The cell, with a decimal comma made a point. Where commas separate, 2,3 is a list, but 0,25 can be none."""
        cell = self.get(column)
        if self.decimal_comma and re.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", cell):
            if "," in cell or cell.count(".") > 1:
                return cell.replace(".", "").replace(",", ".")
            raise self.error(
                f"{column} {cell!r} could be {cell.replace('.', '')} or {float(cell):g}, since the file has decimal "
                "commas; write it with no point"
            )
        if "," not in cell:
            return cell
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
            if self.separator == ";":
                options = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
                raise self.error(f"{column} {cell!r} could be {options}; write it as one of those")
            return cell.replace(",", "")
        decimal = r"-?0,\d\d+" if self.separator == "," else r"-?\d+,\d+"
        return cell.replace(",", ".") if re.fullmatch(decimal, cell) else cell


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
