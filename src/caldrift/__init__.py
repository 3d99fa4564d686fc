"""Does stated confidence drift from accuracy as a model reasons longer, or builds on its own replies?"""

from caldrift.analysis.calibration import ece
from caldrift.answers.grading import grade
from caldrift.answers.parsing import parse_reply
from caldrift.errors import CaldriftError
from caldrift.live import cabstop, cabstop_async

__version__ = "0.1.0"
__all__ = ["CaldriftError", "cabstop", "cabstop_async", "ece", "grade", "parse_reply"]
