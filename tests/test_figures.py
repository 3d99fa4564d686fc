"""What the figures plot, and what their files hold."""

import re

import numpy as np
import pandas as pd
import pytest
import simulation
from IPython.core.formatters import DisplayFormatter
from matplotlib.collections import LineCollection, PathCollection
from PIL import Image
from support import frame

from caldrift import analyse, outputs, paths
from caldrift.analysis.intervals import intervals, mean_intervals
from caldrift.analysis.plots import calibration, style
from caldrift.analysis.summary import reliability
from caldrift.figures import audit
from caldrift.studies.cabstop import figures as cabstop
from caldrift.studies.cdur import figures as cdur
from caldrift.studies.sacd import figures as sacd

CELL = ["model", "condition"]


def bars(ax):
    """Each interval drawn, as (x, low, high) or (y, low, high)."""
    segments = [s for lines in ax.collections if isinstance(lines, LineCollection) for s in lines.get_segments()]
    return np.array([(a[0], a[1], b[1]) if a[0] == b[0] else (a[1], a[0], b[0]) for a, b in filter(len, segments)])


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label().strip() == label)


@pytest.fixture(scope="module")
def small_effect():
    """Confidence falls by 0.02 and then by nothing, on answers that stay the same."""
    rng = np.random.default_rng(0)
    right, stated = rng.random(400) < 0.5, rng.choice([0.75, 0.85, 0.95], 400)
    parts = [
        frame(stated - drop + rng.normal(0, 0.004, 400), right * 1.0, condition=name, category=["a", "b"] * 200)
        for name, drop in {"0": 0, "64": 0.02, "128": 0}.items()
    ]
    return analyse(pd.concat(parts), resamples=300)


def test_a_small_paired_change_fills_its_panel(small_effect):
    levels, change, _ = small_effect.plot().axes
    tested = small_effect.comparisons.query("measure == 'ece' and first == '0'")
    assert line(levels, "ECE").get_ydata() == pytest.approx(small_effect.paired.ece)
    assert [label.get_text() for label in change.get_xticklabels()] == ["64", "128"]
    assert change.lines[0].get_ydata() == pytest.approx([-0.02, 0], abs=0.001)
    assert bars(change)[:, 1:] == pytest.approx(tested[["low", "high"]].to_numpy())
    assert list(change.lines[1].get_xdata()) == [0], "only the detected change is filled"
    assert np.ptp(change.get_ylim()) < 0.1


def test_a_category_is_drawn_beside_its_name(small_effect):
    table = small_effect.by_category
    levels, change = cdur.ece_by_category(table).axes
    last = table[table.condition == "128"]
    assert [label.get_text() for label in levels.get_yticklabels()] == ["a, n=200", "b, n=200"]
    assert line(levels, "128").get_xdata() == pytest.approx(last.ece)
    assert bars(change) == pytest.approx(np.c_[[0, 1], last.low, last.high])


def test_a_chain_is_drawn_by_tokens_not_by_their_text(small_effect):
    measured, compared = (t.assign(signal="stated") for t in (small_effect.intervals, small_effect.comparisons))
    levels, change, accuracy = cabstop.curve(measured.sort_values("condition"), compared).axes
    assert line(levels, "stated confidence").get_ydata() == pytest.approx(measured.ece)
    assert change.lines[0].get_ydata() == pytest.approx([-0.02, 0], abs=0.001)
    assert accuracy.lines[0].get_xydata() == pytest.approx(np.c_[[0, 1, 2], measured.accuracy])


def test_a_bin_weighs_as_much_as_its_responses():
    trials = frame([0.95] * 2974 + [0.15], [1] * 2000 + [0] * 974 + [1])
    (ax,) = calibration.reliability(reliability(trials, CELL), intervals(trials.iloc[:9], CELL)).axes
    marks = next(drawn for drawn in ax.collections if isinstance(drawn, PathCollection))
    assert np.asarray(marks.get_offsets()) == pytest.approx(np.array([[0.95, 2000 / 2974], [0.15, 1]]))
    assert marks.get_sizes()[0] > 200 * marks.get_sizes()[1]
    assert [text.get_text() for text in ax.texts] == ["2,974", "1"]


def test_every_response_is_counted():
    trials = frame([1.0] * 3000 + [0.3], [0] * 2000 + [1] * 1000 + [0])
    (ax,) = calibration.responses(
        trials, pd.DataFrame([{"model": "m", "condition": "c", "n": 3001, "left_out": 0}])
    ).axes
    unit = min(abs(bar.get_width()) for bar in ax.patches)
    drawn = {(round(bar.get_y(), 2), round(bar.get_width() / unit)) for bar in ax.patches}
    assert drawn == {(0.95, -1000), (0.95, 2000), (0.3, 1)}


def test_figure_3_compares_shares():
    trials = frame([1.0] * 110, [0] * 20 + [1] * 80 + [0] * 5 + [1] * 5, category=["large"] * 100 + ["small"] * 10)
    (ax,) = cdur.figure3(trials, pd.DataFrame({"left_out": [0]})).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["small", "large"]
    assert [bar.get_width() for bar in ax.patches] == [0.5, 0.2]
    assert [text.get_text() for text in ax.texts] == [" 5 of 10", " 20 of 100"]


def test_risk_is_drawn_against_coverage():
    curve = pd.DataFrame({"model": "m", "condition": "c", "coverage": [1, 0.4], "accuracy": [0.6, 0.9], "low": 0.5})
    (ax,) = calibration.risk_coverage(curve).axes
    assert line(ax, "c").get_xydata().tolist() == [[0.4, 0.9], [1, 0.6]]


def test_the_causes_step_from_published_to_corrected():
    steps = dict(zip(audit.CAUSES, (0.6, 0.3, 0.1, 0.01), strict=True))
    (ax,) = audit.ece_causes(pd.DataFrame([{"model": "m", "condition": "B", "turn": 5, **steps}])).axes
    spans = np.array([(bar.get_y(), bar.get_y() + bar.get_height()) for bar in ax.patches])
    assert spans == pytest.approx(np.array([(0, 0.6), (0.3, 0.6), (0.1, 0.3), (0.01, 0.1), (0, 0.01)]))


def test_the_caption_is_on_the_png_and_not_on_the_pdf(monkeypatch):
    from matplotlib.backends.backend_pdf import RendererPdf

    written, (figure, (ax,)) = (
        [],
        style.panels(1, "A title", style.left_out_note(pd.DataFrame({"left_out": [2, 1], "doubtful": 2}))),
    )
    ax.set_xlabel("An axis")
    monkeypatch.setattr(RendererPdf, "draw_text", lambda _, gc, x, y, text, *rest, **more: written.append(text))
    outputs.save_figure("mine", "plain", figure, "intervals")
    assert [text for text in written if not text[0].isdigit()] == ["An axis"]
    with Image.open(paths.figures("mine") / "plain.png") as png:
        assert (png.info["Title"], png.info["Source"]) == ("A title", "intervals")
        assert re.findall(r"\d+", png.info["Description"]) == ["3", "4"]
        assert png.crop((0, 0, png.width, int(png.info["Rows"].split()[0]))).convert("L").getextrema()[0] < 100


def test_a_figure_shows_in_jupyter_without_pyplot():
    shown, _ = DisplayFormatter().format(style.panels(1, "A title")[0])
    assert "image/png" in shown


def drawn(models):
    rng, names = (
        np.random.default_rng(0),
        [f"openrouter/maker/a-rather-long-model-name-{n}b-instruct" for n in range(models)],
    )
    trials = pd.concat(simulation.study(rng, [0.1, 0.2], 9, 1).assign(model=name) for name in names)
    trials = trials.assign(condition=trials.condition.map({0: "B", 1: "C"}), category="factual")
    result, by_turn = analyse(trials, ["B", "C"], resamples=100), intervals(trials, [*CELL, "turn"])
    return {
        "changes": result.plot(),
        "reliability": result.reliability(),
        "ece_by_budget": cdur.ece_by_budget(result.intervals),
        "ece_by_tokens": cdur.ece_by_tokens(result.intervals),
        "ece_by_category": cdur.ece_by_category(result.by_category),
        "cdur_figure3": cdur.figure3(trials, result.intervals),
        "figure2": sacd.figure2(by_turn, ""),
        "figure4": sacd.figure4(mean_intervals(trials, CELL, "confidence"), ""),
        "figure5": sacd.figure5(mean_intervals(trials, ["model", "category"], "confidence"), ""),
    }


@pytest.mark.parametrize("models", [1, 6])
def test_nothing_is_clipped(models):
    for name, figure in drawn(models).items():
        figure.get_layout_engine().execute(figure)
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(box.x0, box.y0, width - box.x1, height - box.y1) > -0.01, name
