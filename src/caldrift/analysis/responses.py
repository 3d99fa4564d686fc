"""Checks a user's DataFrame, and puts it in the one form and order that the analysis reads."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from caldrift.analysis.calibration import EDGE, as_floats
from caldrift.analysis.order import natural_order
from caldrift.errors import CaldriftError

REQUIRED = ("question_id", "condition", "confidence", "correct")
_DEFAULTS: dict[str, Any] = {
    "model": "model", "seed": 1, "turn": 1, "category": "general", "tokens": np.nan, "status": "ok",
    "logprob": np.nan, "agreement": np.nan, "answer_group": np.nan, "doubtful": 0, "is_control": 0,
}  # fmt: skip
# What `load` adds for the reader, so there is no need to say that it was not used.
_OF_A_RUN = {"answer", "graded_by", "tempting", "restated", "capped", "thinking_tokens", "duplicates", "follow_up"}
_OF_A_RUN |= {"probe_tokens", "sample_tokens", "correct_published", "confidence_published"}
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": None, "nan": None, "n/a": None, "na": None}
MAX_CONDITIONS = 50
LEFT_OUT = "left out"


@dataclass(frozen=True)
class Responses:
    trials: pd.DataFrame  # Sorted by model, condition and question, with a `status` that is ok where it is measured.
    order: list[Any]
    notes: list[str]


def name_of(value: object) -> str:
    """128 is the same condition as 128.0, which a column with a gap turns it into."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def listed(values: Iterable[object], most: int = 12) -> str:
    names = [name_of(value) for value in values]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _columns(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise CaldriftError(f"responses must be a pandas DataFrame, not {type(table).__name__}")
    named = table.rename(columns=lambda name: str(name).strip().lower().replace(" ", "_")).reset_index(drop=True)
    used = [name for name in named if name in REQUIRED or name in _DEFAULTS]
    if twice := [name for name in used if used.count(name) > 1]:
        raise CaldriftError(f"responses has two columns named {twice[0]!r}")
    if missing := [name for name in REQUIRED if name not in used]:
        close = difflib.get_close_matches(missing[0], [name for name in named if name not in used], 1)
        hint = f"is it {close[0]!r}?" if close else f"its columns are {listed(table.columns) or 'none'}"
        raise CaldriftError(f"responses has no column {missing[0]!r}; {hint}")
    if "status" in used and not named.status.isin(["ok"]).any() and "answer_group" not in used:
        used.remove("status")  # Not a run's status, but another column of that name.
    if ignored := sorted(set(named) - set(used) - _OF_A_RUN):
        notes.append(f"Columns not used: {listed(ignored)}.")
    return named[used].assign(**{name: value for name, value in _DEFAULTS.items() if name not in used})


def _numbers(column: pd.Series, low: float, high: float, wanted: str, whole: bool = False) -> pd.Series:
    values = column
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype("str").str.strip().str.lower()
        values = text.replace({word: value for word, value in _WORDS.items() if whole or value is None})
    numbers = pd.to_numeric(values, errors="coerce")
    short = getattr(numbers.dtype, "numpy_dtype", numbers.dtype)
    found = pd.Series(as_floats(numbers.to_numpy(short if short.kind == "f" else float, na_value=np.nan)), column.index)
    fits = found.isin([low, high]) if whole else found.between(low - EDGE, high + 10 * EDGE) & (found < np.inf)
    if (bad := values.notna() & ~fits).any():
        raise CaldriftError(f"column {column.name!r} must hold {wanted}, but has {str(column[bad].iloc[0])!r:.60}")
    return found.clip(low, high)


def _labels(column: pd.Series) -> pd.Series:
    """Plain values, with blank text as missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.mask(column.astype("str").str.strip() == "")


def _order(given: pd.Series, conditions: pd.Series, order: Iterable[Any] | None) -> list[Any]:
    present = {name_of(value): value for value in conditions.drop_duplicates().tolist()}
    if len(present) < conditions.nunique():
        raise CaldriftError("column 'condition' holds the same name both as text and as a number; give it one type")
    if len(present) > MAX_CONDITIONS:
        raise CaldriftError(f"column 'condition' has {len(present):,} values, above the limit of {MAX_CONDITIONS}")
    if isinstance(order, str | set | frozenset):
        raise CaldriftError(f"order must be a list of conditions from least to most, not {order!r:.60}")
    if order is not None:
        names = [name_of(value) for value in order]
        if unknown := [name for name in names if name not in present or names.count(name) > 1]:
            raise CaldriftError(f"order must name each of {listed(sorted(present))} once, but has {unknown[0]!r}")
        if left := sorted(set(present) - set(names)):
            raise CaldriftError(f"order lacks the condition {left[0]!r}; add it, or drop its rows")
    elif isinstance(given.dtype, pd.CategoricalDtype) and given.cat.ordered:
        names = [name for name in map(name_of, given.cat.categories.tolist()) if name in present]
    elif not (names := natural_order(present) or []):
        raise CaldriftError(
            f"the names of the conditions ({listed(sorted(present))}) do not say which has the least reasoning; "
            "list them from least to most in order=[...]"
        )
    return [present[name] for name in names]


def checked(table: pd.DataFrame, order: Iterable[Any] | None = None) -> Responses:
    notes: list[str] = []
    given = _columns(table, notes)
    trials = given.assign(
        **{name: _labels(given[name]) for name in ("model", "condition", "question_id", "category")},
        confidence=_numbers(given.confidence, 0, 1, "numbers from 0 to 1 (divide percentages by 100)"),
        correct=_numbers(given.correct, 0, 1, "true and false, or 1 and 0", whole=True),
        tokens=_numbers(given.tokens, 0, np.inf, "counts of tokens"),
        logprob=_numbers(given.logprob, -np.inf, 0, "log-probabilities, which are at most 0"),
        agreement=_numbers(given.agreement, 0, 1, "shares from 0 to 1"),
        **{name: _numbers(given[name], 0, 1, "true and false", True).fillna(0) for name in ("doubtful", "is_control")},
    )
    if unplaced := (trials.model.isna() | trials.condition.isna()).sum():
        notes.append(f"{unplaced:,} rows with no condition or model are left out.")
        trials = trials.dropna(subset=["model", "condition"])
    if trials.empty:
        raise CaldriftError("responses has no rows" + (" with a condition and a model" if unplaced else ""))
    conditions = _order(given.condition, trials.condition, order)
    usable = trials.status.isin(["ok"]) & trials[["question_id", "confidence", "correct"]].notna().all(axis=1)
    trials = trials.assign(
        model=trials.model.astype("str"),
        category=trials.category.astype("str").fillna("no category"),
        seed=trials.seed.astype("str").fillna(""),
        question_id=trials.question_id.astype("str"),
        status=np.where(usable, "ok", LEFT_OUT),
    )
    models = given.model.cat.categories.astype("str") if given.model.dtype == "category" else sorted(set(trials.model))
    keys = trials.assign(
        model=pd.Index(models).get_indexer(trials.model), condition=pd.Index(conditions).get_indexer(trials.condition)
    )
    by = ["model", "condition", "question_id", "seed", "confidence", "correct", "tokens", "category"]
    trials = trials.loc[keys.sort_values(by).index].reset_index(drop=True)
    return Responses(trials, conditions, notes + _pooling_notes(trials))


def _pooling_notes(trials: pd.DataFrame) -> list[str]:
    notes, named = [], trials.dropna(subset="question_id")
    if trials.turn.nunique() > 1:
        notes.append("The turns of each condition are pooled. To compare turns, make `turn` the condition.")
    elif repeats := named.duplicated(["model", "condition", "question_id", "seed"]).sum():
        notes.append(f"{repeats:,} rows repeat a question in one condition, and count as further draws of it.")
    if shared := (named.groupby("question_id").category.nunique() > 1).sum():
        notes.append(f"{shared:,} question ids occur in several categories, and each counts as one question.")
    return notes
