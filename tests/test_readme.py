"""Every number in the README's findings is the tables', and so is every claim that a word makes for a count."""

import re

import pandas as pd
from shipped import CHECKOUT

SECTION = (CHECKOUT / "README.md").read_text().partition("## Findings")[2].partition("\n![")[0]
BEFORE, *FINDINGS = re.split(r"(?m)^\d+\. ", SECTION)


def table(name):
    return pd.read_csv(CHECKOUT / f"data/processed/{name}.csv")


def numbers_in(text):
    return re.findall(r"(?<![\w.-])\d+(?:\.\d+)?", text)


def test_there_are_six_findings_each_with_a_limit_and_advice():
    assert [("*Limit:*" in text, "*What to do:*" in text) for text in FINDINGS] == [(True, True)] * 6
    assert numbers_in(BEFORE) == []


def test_stated_confidence():
    stated = table("evidence/drift").query("signal == 'stated'")
    falling = stated[stated.verdict_all_levels == "falling"]
    assert numbers_in(FINDINGS[0]) == [str(len(falling)), str(len(stated))]
    assert set(stated.verdict_all_levels) == {"falling", "no detectable drift"}
    assert falling.model.str.startswith("Qwen3").all() and falling.benchmark.nunique() == 1
    assert 0 < (falling.most >= 0).sum() < len(falling)
    assert table("evidence/shapes").query("signal == 'stated'").model.nunique() < len(stated) / 2


def test_right_or_calibrated():
    assert numbers_in(FINDINGS[1]) == [f"{-table('evidence/unchanged').estimate.min():.3f}"]
    falling = table("evidence/drift").query("signal == 'stated' and verdict_all_levels == 'falling'")
    assert (falling.from_accuracy < falling.estimate / 2).all()
    qwen = table("evidence/discrimination").query("signal == 'stated' and model.str.startswith('Qwen3')")
    assert (qwen.auroc_change_low > 0).mean() > 0.5


def test_the_answers_probability():
    skill = table("evidence/discrimination").query("signal == 'token probability'")
    assert numbers_in(FINDINGS[2]) == [str(len(skill))] and (skill.skill_change_high < 0).all()
    drift = table("evidence/drift").query("signal == 'token probability'")
    assert (drift.verdict_all_levels == "rising").mean() == 0.5 and drift.benchmark.nunique() == 1


def test_cdurs_printed_values():
    printed = table("papers/cdur_lower_bounds")
    assert numbers_in(FINDINGS[3]) == [str(len(printed))] and (printed.ece < printed.lower_bound).all()


def test_cabstop():
    runs = [table(f"{run}/all_questions").set_index("policy") for run in ("thinking-smollm3", "cabstop-smollm2")]
    assert numbers_in(FINDINGS[4]) == [f"{runs[0].accuracy[policy]:.2f}" for policy in ("full chain", "CABStop")]
    for run in runs:
        assert run.accuracy_high["CABStop"] < run.accuracy["full chain"]
        assert run.at_first_checkpoint["CABStop"] > run.early_stops["CABStop"] / 2


def test_sacd():
    regraded = table("sacd-authors/regraded").iloc[0]
    assert numbers_in(FINDINGS[5]) == [f"{regraded.largest_ece_published:.3f}"] and regraded.closed_wrong == 0
    assert (table("evidence/turns").query("ece_detected").ece_change < 0).all()
    assert table("evidence/turns").set_index("model").ece_change["Claude Haiku 4.5"] > 0
