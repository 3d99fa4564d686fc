"""What each run shows, in sentences. Every number and verdict in them is read from the run's tables."""

import pandas as pd

from caldrift import outputs
from caldrift.analysis.drift import ALPHA, GAP_WARNING, NOT_TESTABLE
from caldrift.labels import model_names
from caldrift.studies.cabstop.policies import OURS, PUBLISHED
from caldrift.studies.sacd.turns import B_MINUS_C


def interval(row: pd.Series, digits: int = 3) -> str:
    if pd.isna(row.estimate):
        return "an amount that is not testable"
    bounds = "" if pd.isna(row.low) else f" (95% interval {row.low:+.{digits}f} to {row.high:+.{digits}f})"
    return f"{row.estimate:+.{digits}f}{bounds}"


def p_text(p: float) -> str:
    return NOT_TESTABLE if pd.isna(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def cdur(run: str) -> list[str]:
    verdicts, measured = outputs.load(run, "verdicts"), outputs.load(run, "intervals")
    names, sentences = model_names(verdicts.model), []
    for row in verdicts.itertuples():
        own = measured[measured.model == row.model].dropna(subset="ece")
        text = f"{names[row.model]}: {row.verdict}"
        text += (
            f" ({row.reason})." if row.verdict == NOT_TESTABLE else " in ECE." if "drift" in row.verdict else " ECE."
        )
        if len(own):
            text += " ECE is " + ", ".join(f"{cell.ece:.2f} at {cell.condition}" for cell in own.itertuples())
            text += f", against a noise floor of at most {own.floor.max():.2f}."
        if len(own) > 1:
            first, last = own.iloc[0], own.iloc[-1]
            text += (
                f" From {first.condition} to {last.condition}, accuracy goes from {first.accuracy:.2f} to "
                f"{last.accuracy:.2f} and confidence from {first.confidence:.2f} to {last.confidence:.2f}."
            )
        if row.verdict != NOT_TESTABLE:
            text += f" B* is {row.best} in {row.best_share:.0%} of resamples (95% set: {row.best_set})."
        if pd.notna(row.gap_warning):
            text += f" Warning: confidence exceeds accuracy by more than {GAP_WARNING:.2f} at {row.gap_warning}."
        sentences.append(text)
    return sentences


def sacd(run: str) -> list[str]:
    tests = outputs.load(run, "table3").set_index(["model", "hypothesis"])
    changes = outputs.load(run, "comparisons").set_index(["model", "measure", "contrast"])
    sentences = []
    for model, name in model_names(changes.index.get_level_values("model")).items():
        h1, h2, h3 = (tests.loc[model, hypothesis] for hypothesis in ("H1", "H2", "H3"))
        drift = f"H1 is {h1.result}" if pd.isna(h1.p_bh) else "no detectable drift in confidence"
        if h1.p_bh < ALPHA:
            drift = f"confidence {'rises' if h1.effect_size > 0 else 'falls'}"
            drift += "" if h2.p_bh < ALPHA else ", but not detectably more than between independent draws"
        sentences.append(
            f"{name}: {drift}. From turn 1 to 5 it moves by "
            f"{interval(changes.loc[model, 'cds', 'B: turn 5 minus turn 1'])}, corrected {p_text(h1.p_bh)}, and "
            f"beyond the control by {interval(changes.loc[model, 'cds', B_MINUS_C])}. ECE moves by "
            f"{interval(changes.loc[model, 'ece', 'B: turn 5 minus turn 1'])}; H3 is {h3.result}."
        )
    return sentences


def _helped(ece: pd.Series, accuracy: pd.Series) -> str:
    """From a baseline minus CABStop."""
    better, worse = ece.low > 0 or accuracy.high < 0, ece.high < 0 or accuracy.low > 0
    return (
        "had mixed effects"
        if better and worse
        else "helped"
        if better
        else "hurt"
        if worse
        else "did not detectably help"
    )


def cabstop(run: str) -> list[str]:
    table = outputs.load(run, "policies").set_index(["model", "policy"])
    changes = outputs.load(run, "comparisons").set_index(["model", "policy", "measure"])
    choices, sentences = outputs.load(run, "tuning"), []
    for choice, name in zip(choices.itertuples(), model_names(choices.model).values(), strict=True):
        if (choice.model, OURS, "ece") not in changes.index or pd.isna(changes.loc[choice.model, OURS, "ece"].low):
            sentences.append(f"{name}: {NOT_TESTABLE}, with too few complete held-out chains.")
            continue
        rows, change = table.loc[choice.model], changes.xs(choice.model).sort_index()
        published, ours, full = (rows.loc[policy] for policy in (PUBLISHED, OURS, "full chain"))
        versus = {p: _helped(change.loc[p, "ece"], change.loc[p, "accuracy"]) for p in ("full chain", "random stop")}
        aim = "meets" if ours.ece <= published.ece / 2 and ours.accuracy >= published.accuracy else "misses"
        sentences += [
            f"{name}: CABStop {versus['full chain']} against the full chain, and {versus['random stop']} against a "
            f"random stop of the same cost. On {published.n:.0f} held-out chains it has ECE {published.ece:.2f} and "
            f"accuracy {published.accuracy:.2f} for {published.tokens:.0f} tokens; the full chain has {full.ece:.2f} "
            f"and {full.accuracy:.2f} for {full.tokens:.0f}.",
            f"Our rule ({choice.our_stop}, then a recalibrated confidence) has ECE {ours.ece:.2f} and accuracy "
            f"{ours.accuracy:.2f} for {ours.tokens:.0f} tokens, which {aim} the aim of half CABStop's ECE with no "
            f"loss of accuracy. Its ECE differs from CABStop's by {interval(change.loc[OURS, 'ece'], 2)}, and its "
            f"accuracy by {interval(change.loc[OURS, 'accuracy'], 2)}. Stating one constant confidence gives ECE "
            f"{rows.ece['CABStop, constant confidence']:.2f}, so a low ECE alone shows little; our rule's AUROC is "
            f"{ours.auroc:.2f}.",
        ]
    return sentences


def lockin(held: pd.DataFrame) -> list[str]:
    sentences = []
    for opening, group in {
        "Within the paper's assumptions": held[held.correction == 0],
        "With corrections": held[held.correction > 0],
    }.items():
        counts = group.select_dtypes("bool").sum()
        listed = "; ".join(f"{claim} in {count}" for claim, count in counts.items())
        sentences.append(f"{opening}, of {len(group)} simulated scenarios: {listed}.")
    return sentences


BY_STUDY = {"cdur": cdur, "sacd": sacd, "cabstop": cabstop}
