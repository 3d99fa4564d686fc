"""Does stated confidence drift from accuracy as a model reasons longer, or builds on its own replies?

Start with `analyse`. It takes a DataFrame with question_id, condition, confidence and correct:

    result = caldrift.analyse(responses)  # or caldrift.analyse(caldrift.load("cdur-smollm2"))
    print(result)
    result.plot()

`parse_reply` and `grade` make those columns from a model's text, and `cabstop` runs CDUR's stopping rule.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from caldrift import _compat
from caldrift.analysis.calibration import ece
from caldrift.answers.grading import grade
from caldrift.answers.parsing import parse_reply
from caldrift.errors import CaldriftError
from caldrift.studies.cabstop.live import cabstop, cabstop_async

if TYPE_CHECKING:
    from caldrift.analysis.decisions.recalibration import Recalibrator
    from caldrift.analysis.result import Analysis, analyse
    from caldrift.collect.loading import load

sys.meta_path.insert(0, _compat.Finder())

__version__ = "0.2.0"
__all__ = [
    "Analysis", "CaldriftError", "Recalibrator", "analyse", "cabstop", "cabstop_async", "ece", "grade", "load",
    "parse_reply",
]  # fmt: skip
# These need pandas and scipy, which take seconds to import.
_ON_FIRST_USE = {
    "analyse": "analysis.result",
    "Analysis": "analysis.result",
    "Recalibrator": "analysis.decisions.recalibration",
    "load": "collect.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'caldrift' has no attribute {name!r}")
    return getattr(import_module(f"caldrift.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
