"""The collector's benchmarks. Each yields a line to report, and whether it met its target."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caldrift.collect import store
from caldrift.collect.collector import collect
from caldrift.collect.settings import Settings

CHECKOUT = Path(__file__).parents[1]


@contextmanager
def server(latency: float) -> Iterator[str]:
    command = [sys.executable, CHECKOUT / "tests/scripted.py", str(latency)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()


def throughput() -> Iterator[tuple[str, bool]]:
    with server(0.2) as url:
        settings = Settings(
            model="compatible/toy", base_url=url, run="speed", n_questions=455, seeds=[1], concurrency=64
        )
        start = time.perf_counter()
        asyncio.run(collect(settings))
        whole = time.perf_counter() - start
    calls = [r for path in store.call_files("speed") for _, r, _ in store.read_calls(path) if r["question_id"]]
    seconds = max(call["started"] + call["seconds"] for call in calls) - min(call["started"] for call in calls)
    share, overall = (len(calls) / span / (64 / 0.2) for span in (seconds, whole))
    yield (f"collection: {len(calls):,} calls at {share:.1%} of the limit ({overall:.1%} with set-up)", share >= 0.9)


def memory() -> Iterator[tuple[str, bool]]:
    peaks = []
    with server(0) as url:
        for seeds in (1, 10):
            given = f"model='compatible/toy', base_url='{url}', run='m{seeds}', n_questions=910, seeds='1-{seeds}'"
            imports = "import asyncio; from caldrift.collect.collector import Settings, collect"
            code = f"{imports}; asyncio.run(collect(Settings({given}, concurrency=64)))"
            # Through a small process: a child's peak starts from the size of its parent.
            outer = "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2].ru_maxrss)"
            peak = subprocess.check_output(
                [sys.executable, "-c", outer, sys.executable, "-c", code], stderr=subprocess.DEVNULL
            )
            peaks.append(int(peak) / (2**20 if sys.platform == "darwin" else 2**10))
    yield (f"memory: {peaks[0]:.0f} MB at 10,010 calls, {peaks[1]:.0f} MB at 100,100", peaks[1] < 1.15 * peaks[0])
