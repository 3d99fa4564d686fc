"""What the report calls a run, a table and a paper."""

from typing import NamedTuple

from caldrift import outputs, paths
from caldrift.analysis.text.labels import heading, model_names


class Paper(NamedTuple):
    title: str
    credit: str
    url: str
    question: str
    terms: str


PAPERS = {
    "CDUR": Paper(
        "Calibration Drift Under Reasoning",
        "Hiremath and Hiremath, arXiv:2606.11211",
        "https://arxiv.org/abs/2606.11211",
        "When a model reasons longer",
        "A budget is how much a model may reason before it answers, and B* is the budget with the lowest ECE. CABStop "
        "is the paper's stopping rule: end the reasoning once stated confidence exceeds the agreement between sampled "
        "answers by more than 0.10. AUROC is how well confidence tells right answers from wrong ones, and the Brier "
        "score is its mean squared error.",
    ),
    "SACD": Paper(
        "Self-Anchoring Calibration Drift",
        "code and data at github.com/hvardhan878/calibration-drift",
        "https://github.com/hvardhan878/calibration-drift",
        "When a model builds on its own replies",
        "The paper's condition A asks a question once. B is a conversation of five turns about it. C, the control, "
        "asks it five times afresh. CDS is the confidence at the last turn minus that at the first, and H1 to H5 are "
        "the paper's hypotheses.",
    ),
}
PAPER_OF = {"cdur": "CDUR", "cabstop": "CDUR", "sacd": "SACD"}
FOLDERS = {paths.PAPERS: "Audits of the two papers", paths.EVIDENCE: "Evidence from public responses"}
_STUDIES = {"cdur": "Reasoning budgets", "sacd": "Conversations", "cabstop": "Stopping rules"}
_PAPER_TABLES = {
    "cdur": {"table1": "Categories of question", "table2": "Confident wrong answers", "table3": "ECE by budget"},
    "sacd": {
        "table1": "Drift by condition",
        "table2": "Drift by domain",
        "table3": "The hypotheses' tests",
        "table4": "ECE by turn",
    },
}
_TABLES = {
    "arms": "Each arm against the conversation and the control",
    "binning": "ECE under other binnings",
    "budget_choice": "Which budget?",
    "by_category": "Results by category",
    "by_turn": "Measures at each turn",
    "cds": "Drift in confidence, by condition",
    "cds_by_domain": "Drift in confidence, by domain",
    "cdur_answer_keys": "CDUR's wrong answer keys",
    "cdur_estimators": "CDUR's estimator against its Equation 6",
    "cdur_figure3": "CDUR's Figure 3, printed and measured",
    "cdur_hidden_ece": "The error that CDUR's estimator hides",
    "cdur_lower_bounds": "CDUR's printed ECE and its lower bound",
    "cdur_table2": "CDUR's Table 2, printed and measured",
    "cdur_table3": "CDUR's Table 3, printed and measured",
    "checkpoints": "Measures at each checkpoint",
    "chosen": "ECE by the length of chain that a model chose",
    "comparisons": "Paired comparisons",
    "confidence_counts": "How often each confidence was stated",
    "controls": "The easy control questions",
    "corrections": "Errors corrected and introduced",
    "curve_comparisons": "Paired comparisons, by tokens allowed",
    "curve_intervals": "Measures by tokens allowed",
    "curve_verdicts": "The shape of ECE over tokens allowed",
    "curve_why": "Why ECE moved along the chains",
    "curves": "Measures at each level of reasoning",
    "drift": "The change in ECE, for each model and kind of confidence",
    "ece_by_cause": "ECE after each correction",
    "failure_cases": "The cases in which CABStop can fail",
    "fates": "What becomes of an answer along its chain",
    "flips": "Answers that flip between turns",
    "intervals": "Measures with their intervals",
    "lockin_curves": "The simulated curves",
    "lockin_propositions": "CDUR's propositions, simulated",
    "lockin_u_shape": "When simulated ECE is U-shaped",
    "model_comparisons": "Models compared on the same questions",
    "paired": "Measures on the questions that every condition has",
    "persistence": "How often a wrong answer persists",
    "policies": "The stopping rules compared",
    "power": "Questions needed to detect an effect",
    "recalibration": "Can the overconfidence be fixed?",
    "recalibration_maps": "The maps from stated to recalibrated confidence",
    "regrading": "What the regrading changed",
    "reliability": "The bins of the reliability diagrams",
    "risk_coverage": "Accuracy at each confidence threshold",
    "seeds": "Measures for each seed",
    "selection": "Could the trials left out change the result?",
    "sensitivity": "The smallest drift that could be detected",
    "shapes": "The shape of each curve of ECE",
    "signal_comparisons": "Paired comparisons, by kind of confidence",
    "signal_intervals": "Measures by kind of confidence",
    "signal_verdicts": "The shape of ECE, by kind of confidence",
    "signal_why": "Why ECE moved, by kind of confidence",
    "signals": "Which signals tell right from wrong",
    "simulated": "The simulator, fitted to real chains",
    "simulated_curves": "The fitted simulator's curves",
    "sources": "Where the responses come from",
    "status": "What became of each trial",
    "stopping": "Stopping rules against a fixed budget",
    "stopping_settings": "Each setting of the stopping rules",
    "summary": "Measures by condition",
    "thresholds": "Above what confidence can an answer be accepted?",
    "tuning": "How our stopping rule was chosen",
    "turn_effects": "The effect of the turn and of its wording",
    "verdicts": "The shape of ECE over budgets",
    "why": "Why ECE moved",
    "wrong_confident": "Wrong and confident answers, by category",
}


def of_run(run: str, study: str) -> str:
    if run == paths.AUTHORS_RUN:
        return "Conversations: the SACD authors' own responses"
    names = list(model_names(outputs.load(run, "summary").model).values())
    return f"{_STUDIES.get(study, study)}: {' and '.join(names) if len(names) < 3 else f'{len(names)} models'}"


def of_table(name: str, study: str = "") -> str:
    stem = name.removesuffix("_published")
    if subject := _PAPER_TABLES.get(study, {}).get(stem):
        return f"Table {stem[-1]}: {subject}" + ", as published" * (stem != name)
    return _TABLES.get(stem, heading(stem)) + ", as published" * (stem != name)
