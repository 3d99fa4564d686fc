"""Names as readers see them."""

import re
from collections.abc import Iterable

# Each kind of confidence under every value that a table has for it. The first three are the names in `.signals`.
SIGNALS = {
    "stated": "stated confidence",
    "probability": "the answer's probability",
    "agreement": "agreement",
    "confidence": "stated confidence",
    "logprob": "the answer's probability",
    "token probability": "the answer's probability",
    "perplexity": "the reply's average probability",
    "self_consistency": "agreement",
}
MEASURES = {"ece": "ECE", "accuracy": "accuracy", "confidence": "confidence", "auroc": "AUROC", "brier": "Brier score"}
_PROVIDER = re.compile(r"(openai|openrouter|groq|anthropic|google|ollama|vllm|llamacpp|compatible)/")
_CAPITALS = {word.lower(): word for word in ("ECE", "AUROC", "CDS", "CDR", "SD", "SE", "Brier")}
_HEADINGS = {
    **{name: name for name in ("n", "p", "df1", "df2")},
    "p_bh": "p, corrected",
    "p_holm": "p, corrected",
    "delta_ece": "Change in ECE",
    "floor": "Noise floor",
    "floor_95": "Noise floor, 95th percentile",
    "n_graded": "Graded",
    "question_id": "Question",
    "wrong_confident": "Wrong and confident",
    "wrong_confident_rate": "Share wrong and confident",
}


def model_names(models: Iterable[str]) -> dict[str, str]:
    """Each model without its provider, unless that would confuse two of them."""
    names = {m: m.rpartition("/")[2] if _PROVIDER.match(m) else m for m in models}
    return names if len(set(names.values())) == len(names) else {model: model for model in names}


def readable(category: str) -> str:
    """A category's name in words."""
    return "open-ended" if category == "open_ended" else category.replace("_", " ").strip()


def heading(column: str) -> str:
    """A column's name for readers, such as "ECE, turn 5" for `ece_t5`."""
    if turn := re.fullmatch(r"(\w+)_t(\d+)", column):
        return f"{heading(turn[1])}, turn {turn[2]}"
    if column in _HEADINGS:
        return _HEADINGS[column]
    words = " ".join(_CAPITALS.get(word, word) for word in column.split("_"))
    return words[:1].upper() + words[1:]
