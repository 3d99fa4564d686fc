import numpy as np
import pandas as pd
import pytest
import simulation

from caldrift.analysis.intervals import intervals, mean_intervals
from caldrift.analysis.summary import reliability
from caldrift.figures import calibration, style
from caldrift.studies.cdur import figures as cdur
from caldrift.studies.sacd import figures as sacd


def drawn(models):
    rng, names = (
        np.random.default_rng(0),
        [f"openrouter/maker/a-rather-long-model-name-{n}b-instruct" for n in range(models)],
    )
    trials = pd.concat(simulation.study(rng, [0.1, 0.2], 9, 1).assign(model=name) for name in names)
    trials = trials.assign(condition=trials.condition.map({0: "B", 1: "C"}), category="factual")
    measured, by_turn = intervals(trials, ["model", "condition"]), intervals(trials, ["model", "condition", "turn"])
    return {
        "ece_by_budget": cdur.ece_by_budget(measured),
        "ece_by_tokens": cdur.ece_by_tokens(measured),
        "cdur_figure3": cdur.figure3(trials, measured),
        "reliability": calibration.reliability(reliability(trials, ["model", "condition"]), measured),
        "figure2": sacd.figure2(by_turn, ""),
        "figure4": sacd.figure4(mean_intervals(trials, ["model", "condition"], "confidence"), ""),
        "figure5": sacd.figure5(mean_intervals(trials, ["model", "category"], "confidence"), ""),
    }


@pytest.mark.parametrize("models", [1, 8])
def test_nothing_is_clipped(models):
    for name, figure in drawn(models).items():
        style.save("mine", name, figure)
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(box.x0, box.y0, width - box.x1, height - box.y1) > -0.01, name
