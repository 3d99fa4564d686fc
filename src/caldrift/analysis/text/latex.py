"""A table as a LaTeX tabular that pdflatex compiles with booktabs alone."""

import re

import pandas as pd

from caldrift.analysis.text import tables

_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash ", "~": r"\textasciitilde ", "^": r"\textasciicircum ", "|": r"\textbar{}"},
    **{"<": "$<$", ">": "$>$", "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$"},
    **{"²": "$^2$", "³": "$^3$", "Θ": r"$\Theta$", "π": r"$\pi$", "√": r"$\surd$", "’": "'", "–": "--"},
}
_NOT_SET = re.compile(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ý]")  # Beyond LaTeX's default fonts, so given by its code point.
_MAIN_MEASURES = ("model", "condition", "policy", "turn", "n", "ece", "accuracy", "confidence", "auroc")
_MOST_COLUMNS, _LONG = 16, 20
WIDTH = 6.5  # Inches: the text of a page with one column, or both columns of a page with two.
_PAGE = {"normalsize": 46, "footnotesize": 54, "scriptsize": 58}  # That width, in ems of each size.
_CHARACTER, _GUTTER, _WRAPPED = 0.5, 0.9, 12  # In ems.


def _escaped(text: str) -> str:
    set_in_type = _NOT_SET.sub(
        lambda found: f"(U+{ord(found[0]):04X})", " ".join(text.split()).translate(str.maketrans(_SYMBOLS))
    )
    return "{}" + set_in_type if text.lstrip().startswith(("[", "*")) else set_in_type  # Else \\ takes it as an option.


def _lines(heading: str) -> list[str]:
    """Two where it has two parts, so that it does not widen its column."""
    return re.split(r"(?<=,) | (?=\[|in |and |size|out)", heading, maxsplit=1)


def _heading(text: str, align: str) -> str:
    stacked = r"\\".join(map(_escaped, _lines(text)))
    return stacked if len(_lines(text)) == 1 else rf"\shortstack[{align}]{{{stacked}}}"


def _fitted(text: pd.DataFrame, numeric: list[bool]) -> tuple[str, list[float]]:
    """The largest type in which the table fits a page, and the width of each column that must wrap there (else 0)."""
    lengths = pd.Series([max(column.str.len().max(), *map(len, _lines(name))) for name, column in text.items()])
    natural, long = lengths * _CHARACTER, (lengths > _LONG) & ~pd.Series(numeric)
    fixed = natural[~long].sum() + _GUTTER * len(natural)
    least = fixed + natural[long].clip(upper=_WRAPPED).sum()
    size = next((size for size, ems in _PAGE.items() if least <= ems), "scriptsize")
    each = max((_PAGE[size] - fixed) / max(long.sum(), 1), _WRAPPED * 0.7)
    return size, [each if is_long and width > each else 0 for width, is_long in zip(natural, long, strict=True)]


def tabular(table: pd.DataFrame) -> str:
    """A wide table keeps its main measures; the CSV has all. Rows of one model or source stand under its name."""
    if table.empty:
        return "% This table has no rows.\n"
    if table.shape[1] > _MOST_COLUMNS and "ece_low" in table:
        main = (*_MAIN_MEASURES[:-1], "tokens") if "policy" in table else _MAIN_MEASURES
        table = table[[name + end for name in main for end in ("", "_low", "_high") if name + end in table]]
    text = tables.for_readers(table)
    first = text.columns[0]
    grouped = first in ("Model", "Source") and text.shape[1] > 1 and text[first].duplicated().any()
    groups = text.pop(first) if grouped else pd.Series("", text.index)
    numeric = [all(map(tables.NUMERIC.fullmatch, column)) for _, column in text.items()]
    size, long = _fitted(text, numeric)
    aligned = "".join("r" if n else f"p{{{ems:.1f}em}}" if ems else "l" for n, ems in zip(numeric, long, strict=True))

    def cell(value: str, is_number: bool, wraps: float) -> str:
        if is_number:
            return _escaped(value).replace("-", "$-$") or "--"
        return rf"\raggedright {_escaped(value)}" if wraps else _escaped(value)

    end = r" \tabularnewline" if long[-1] else r" \\"  # \raggedright takes \\ for itself.
    lines = [" & ".join(_heading(name, "r" if n else "l") for name, n in zip(text, numeric, strict=True)) + end]
    for model, rows in text.groupby(groups, sort=False):
        lines.append(r"\midrule")
        lines += [rf"\multicolumn{{{text.shape[1]}}}{{l}}{{\textit{{{_escaped(model)}}}}}{end}"] if grouped else []
        lines += [" & ".join(map(cell, row, numeric, long)) + end for row in rows.to_numpy()]
    opening = [r"% Needs \usepackage{booktabs}.", rf"{{\{size}\setlength{{\tabcolsep}}{{{_GUTTER / 2}em}}%"]
    opening += [rf"\begin{{tabular}}{{{aligned}}}", r"\toprule"]
    return "\n".join([*opening, *lines, r"\bottomrule", r"\end{tabular}}", ""])
