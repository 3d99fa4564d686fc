"""Math-Verify, in a process of its own that is started at first need.

Its own time limit is a signal, which works in the main thread only. This process is ended by the system when one
request has used its processor time, so the limit holds in any thread, and a busy machine does not change a grade.
"""

import atexit
import cmath
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

SECONDS = 2
_lock = threading.Lock()


class Undecided(Exception):
    """The time ran out."""


def _stop(process: "subprocess.Popen[str]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


@cache
def _process(owner: int) -> "subprocess.Popen[str]":
    """One for each `owner`, because a forked process must not share its parent's pipes."""
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    atexit.register(_stop, process)
    assert process.stdout
    if not process.stdout.readline():
        raise ImportError("Math-Verify did not start; install it with `pip install math-verify`")
    return process


@lru_cache(maxsize=2**17)
def _reply(*expressions: str) -> str:
    with _lock:
        process, reply = _process(os.getpid()), ""
        assert process.stdin and process.stdout
        try:
            print(json.dumps(expressions), file=process.stdin, flush=True)
            reply = process.stdout.readline()
        finally:
            if not reply:  # Out of time, or interrupted with a reply still to come.
                _process.cache_clear()
                _stop(process)
        return reply


def _ask(*expressions: str) -> Any:
    if not (reply := _reply(*expressions)):
        raise Undecided
    return json.loads(reply)


def value(expression: str) -> complex | None:
    """What a LaTeX expression comes to, if it is a constant."""
    parts = _ask(expression)
    return complex(*parts) if parts else None


def equal(answer: str, gold: str) -> bool:
    return bool(_ask(answer, gold))


def _serve() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    # It would take the t of 2 + 2t for tonnes. Units are taken off before they reach it.
    config = LatexExtractionConfig()
    config = replace(config, normalization_config=replace(config.normalization_config, units=False))

    @lru_cache(maxsize=2**14)
    def parsed(expression: str) -> list[Any]:
        return parse(f"\\boxed{{{expression}}}", [config], "no_fallback", "first_match", None)

    def respond(expression: str, gold: str | None = None) -> object:
        if gold is not None:
            return verify(parsed(gold), parsed(expression), timeout_seconds=None)
        try:
            number = complex(parsed(expression)[0].evalf())
        except Exception:  # It is no constant, and SymPy has many ways to say so.
            return None
        return (number.real, number.imag) if cmath.isfinite(number) and "%" not in expression else None

    logging.disable()
    respond(r"\frac{\sqrt{2}}{x}", "1")  # The first parse builds the grammar's tables.
    print("ready", flush=True)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        print(json.dumps(respond(*json.loads(line))), flush=True)


if __name__ == "__main__":
    _serve()
