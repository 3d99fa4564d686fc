"""Benchmarks, on scripted servers and made-up data in temporary folders. docs/benchmarks.md has the figures."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
from scipy import stats

from caldrift import analyse, compendium, ece, paths
from caldrift.analysis import resampling
from caldrift.analysis.drift import NO_DRIFT
from caldrift.collect import manifest, store
from caldrift.collect.settings import Settings
from caldrift.questions.question import Question

CHECKOUT = Path(__file__).parents[1]
sys.path.insert(0, str(CHECKOUT / "tests"))
import collection  # noqa: E402
import simulation  # noqa: E402
from support import frame, outside_make  # noqa: E402

missed = []


def report(text: str, met: bool) -> None:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    missed.extend([] if met else [text])


def measured(*command: str) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of the command or any process that it waited for."""
    start = time.perf_counter()
    job = subprocess.Popen(command, cwd=paths.root(), env=outside_make(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def bootstrap() -> None:
    def reference(confidence: np.ndarray, correct: np.ndarray) -> float:
        return ece(confidence.ravel(), correct.ravel())

    for questions in (1000, 12_000):
        rng = np.random.default_rng(0)
        confidence = rng.beta(5, 1.5, (questions, 12_000 // questions)).round(2)
        correct = (rng.random(confidence.shape) < confidence - 0.2) * 1.0
        trials = frame(confidence.ravel(), correct.ravel(), question_id=np.arange(12_000) // confidence.shape[1])
        start = time.perf_counter()
        sums = resampling.question_sums(trials, "model", ["m"])[:, 0]
        ours = np.quantile(resampling.measures(resampling.bootstrap(sums, rng, 10_000))["ece"], [0.025, 0.975])
        middle = time.perf_counter()
        theirs = stats.bootstrap(
            (np.arange(questions),),
            lambda rows, p=confidence, y=correct: reference(p[rows], y[rows]),
            n_resamples=10_000,
            batch=100,
            method="percentile",
            rng=rng,
        ).confidence_interval
        seconds, scipy_seconds = middle - start, time.perf_counter() - middle
        text = (
            f"bootstrap, {questions:,} questions: {seconds:.2f} s, scipy {scipy_seconds:.2f} s, "
            f"{scipy_seconds / seconds:.0f} times faster"
        )
        report(text, scipy_seconds >= 5 * seconds and np.allclose(ours, theirs, atol=0.002))


def _everything(responses: pd.DataFrame) -> None:
    result = analyse(responses)
    _ = result.intervals, result.comparisons, result.verdicts, result.by_category, str(result)


def _large_table(questions: int) -> pd.DataFrame:
    """The hard case: no two confidences alike, 14 categories, tokens, and 3% of the responses lost."""
    rng, (condition, question) = np.random.default_rng(0), np.indices((2, questions)).reshape(2, -1)
    confidence = rng.beta(5, 1.5, 2 * questions)
    return pd.DataFrame(
        {
            "question_id": question.astype(str),
            "condition": condition,
            "category": question % 14,
            "confidence": np.where(rng.random(2 * questions) < 0.03, np.nan, confidence),
            "correct": rng.random(2 * questions) < confidence - 0.2 + 0.1 * condition,
            "tokens": rng.integers(100, 900, 2 * questions) * (1 + condition),
        }
    )


def _fastest(job: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeats))


def _peak(responses: pd.DataFrame) -> float:
    tracemalloc.start()
    _everything(responses)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return peak


def analysis() -> None:
    table, tenfold = _large_table(12_000), _large_table(120_000)
    wide = table.pivot(index="question_id", columns="condition", values=["confidence", "correct"]).dropna()
    columns = tuple(wide[name, condition].to_numpy(float) for condition in (0, 1) for name in ("confidence", "correct"))

    def one_interval() -> object:
        options = {"paired": True, "n_resamples": resampling.RESAMPLES, "batch": 20, "method": "percentile"}
        return stats.bootstrap(columns, lambda p, y, q, z: ece(q, z) - ece(p, y), **options)

    ours, theirs = _fastest(lambda: _everything(table), 3), _fastest(one_interval, 3)
    report(f"analyse: {ours:.2f} s, {ours / theirs:.2f} times scipy's {theirs:.2f} s for one interval", ours <= theirs)
    longer, small, large = _fastest(lambda: _everything(tenfold), 1) / ours, _peak(table), _peak(tenfold)
    text = f"analyse, ten times the questions: {longer:.1f} times as long, {large:.0f} MB against {small:.0f} MB"
    report(text, longer <= 12 and large <= 12 * small)


def thresholds() -> None:
    for questions, copies in ((500, 1), (2000, 1), (2000, 3)):
        broken, found = simulation.promises(np.random.default_rng(1), 1000, questions, copies)
        text = f"thresholds, {questions} questions x {copies}: found in {found:.1%}, promise broken in {broken:.1%}"
        report(text, broken <= 0.05)


def build() -> None:
    shutil.copytree(CHECKOUT / "data/raw", paths.root() / "data/raw")
    imports = "import pandas, scipy.stats, seaborn, pingouin, httpx, diskcache"
    empty = paths.root() / "empty.ipynb"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(imports)], metadata=kernel),
        paths.root() / "notebooks" / empty.name,
    )
    floor = min(measured(sys.executable, "-m", "caldrift", "execute", "empty", empty.name)[0] for _ in range(5))
    serial, parallel = (measured("make", jobs, "clean", "all")[0] for jobs in ("-j1", "-j2"))
    kernels = len(list(paths.root().glob("build/*/*.ipynb")))
    text = (
        f"build: {serial:.0f} s for {kernels} notebooks, {serial / (kernels * floor):.2f} times {kernels} x "
        f"{floor:.2f} s of start-up"
    )
    report(f"{text}; {parallel:.0f} s under -j2", serial <= 1.5 * kernels * floor)


def made_up_run(run: str, trials: int) -> None:
    """Raw files as the collector writes them: four budgets, five seeds, and two or three calls a trial."""
    rng, settings = np.random.default_rng(0), Settings(model="compatible/toy", run=run, seeds=[1, 2, 3, 4, 5])
    questions = [Question(f"q{n}", f"Question {n}?", f"kind{n % 20}", "integer", "1") for n in range(trials // 20)]
    manifest.register(settings, questions, {})
    with (paths.raw(run) / "toy.jsonl").open("wb") as file:
        for question in questions:
            draws = iter(rng.integers(1, (5, 21, 300), (20, 3)).tolist())
            for condition, seed in ((c, s) for c in settings.budgets for s in settings.seeds):
                answer, twentieths, tokens = next(draws)
                texts = {
                    "reason": "So. " * 50,
                    "answer": f'{{"answer": {answer}}}',
                    "confidence": f'{{"confidence": {twentieths / 20}}}',
                }
                for step, text in list(texts.items())[condition == "none" :]:
                    place = {
                        "model": settings.model,
                        "question_id": question.id,
                        "condition": condition,
                        "seed": seed,
                        "turn": 1,
                    }
                    response = {"choices": [{"message": {"content": text}}], "usage": {"completion_tokens": tokens}}
                    request = {"messages": [{"role": "user", "content": question.text}]}
                    file.write(
                        store.as_line(
                            place | {"step": step, "wire": "openai", "request": request, "response": response}
                        )
                    )


def scale() -> None:
    results = []
    for trials in (100_000, 1_000_000):
        made_up_run(f"n{trials}", trials)
        results.append(measured("make", f"build/n{trials}/04_stats.ipynb"))
    (small, _), (large, peak) = results
    text = (
        f"scale: 100,000 trials in {small:.0f} s, 1,000,000 in {large:.0f} s ({large / small:.1f} times) and "
        f"{peak:,.0f} MB"
    )
    report(text, large <= 12 * small and peak < 4000)


def coverage() -> None:
    rng = np.random.default_rng(1)
    for questions, gap in ((47, 0), (47, 0.03), (47, 0.3), (500, 0), (500, 0.03), (500, 0.3), (15, 0.3)):
        shares = simulation.coverage(rng, gap, 1000, questions)
        text = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        report(f"coverage, {questions} questions, true ECE {gap}: {text}", min(shares.values()) >= 0.92)
    resampled = (
        resampling.bootstrap(simulation.sums_of(simulation.study(rng, [0]))[:, 0], rng, 500) for _ in range(500)
    )
    plain = np.mean([np.quantile(resampling.measures(totals)["ece"], 0.025) <= 0 for totals in resampled])
    print(f"       a plain bootstrap covers a true ECE of 0 in {plain:.1%}")
    for gaps in ([0] * 4, [0.2] * 4, [0.05, -0.05, 0.05, -0.05]):
        alarms = np.mean([verdict != NO_DRIFT for verdict in simulation.verdicts(rng, gaps, 1000)])
        report(f"false drift verdicts, gaps {gaps}: {alarms:.1%}", alarms <= 0.06)


if __name__ == "__main__":
    jobs = (collection.throughput, collection.memory, bootstrap, analysis, build, scale, coverage, thresholds)
    benchmarks = {bench.__name__: bench for bench in jobs}
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        raise SystemExit(f"no benchmark {min(unknown)!r}; there are {', '.join(benchmarks)}")
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["CALDRIFT_HOME"] = scratch
            compendium.init(Path(scratch))
            for text, met in benchmarks[name]() or ():  # Those of collection.py yield their results.
                report(text, met)
    sys.exit(bool(missed))
