"""Names as readers see them."""

from collections.abc import Iterable

from caldrift.client.providers import PROVIDERS


def model_names(models: Iterable[str]) -> dict[str, str]:
    """Each model without its provider, unless that would confuse two of them."""
    names = {m: m.rpartition("/")[2] if m.partition("/")[0] in PROVIDERS else m for m in models}
    return names if len(set(names.values())) == len(names) else {model: model for model in names}


def readable(category: str) -> str:
    return "open-ended" if category == "open_ended" else category.replace("_", " ").strip()
