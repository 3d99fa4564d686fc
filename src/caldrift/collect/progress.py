"""What a collection shows while it works. It goes to stderr, and the result to stdout."""

import os
import sys
import time
from datetime import timedelta
from typing import Self

FIRST_PAUSE, LONGEST_PAUSE = 15, 300  # Seconds between the lines of a log.


def _can_redraw() -> bool:
    """A kernel cannot see where its output goes. make tells it, and otherwise it is JupyterLab, which redraws."""
    if told := os.environ.get("CALDRIFT_TERMINAL"):
        return told == "1"
    return type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()


def say(*lines: str) -> None:
    for line in lines:
        print(f"\r{line:<{Progress.width}}" if Progress.width else line, file=sys.stderr, flush=True)
        Progress.width = 0


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """One line that is redrawn every second. In a log, a new line at intervals that grow."""

    width = 0  # Of the line that is on the screen, which the next must cover.

    def __init__(self) -> None:
        self._redraws, self._began = _can_redraw(), time.monotonic()
        self._due, self._pause, self._unshown = 0.0, FIRST_PAUSE, ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def show(self, line: str) -> None:
        if self.seconds < self._due:
            self._unshown = line
        elif self._redraws:
            print(f"\r{line:<{Progress.width}}", end="", file=sys.stderr, flush=True)
            self._due, self._unshown, Progress.width = self.seconds + 0.9, line, len(line)
        else:
            say(line)
            self._due, self._unshown, self._pause = self.seconds + self._pause, "", min(2 * self._pause, LONGEST_PAUSE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._unshown:
            say(self._unshown)
