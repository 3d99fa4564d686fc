"""The parameters of `make import`."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from caldrift.parameters import reject_unknown, structured

FIELDS = (
    "question_id", "question", "category", "gold", "correct", "response", "answer", "confidence",
    "model", "condition", "seed", "turn", "tokens", "logprob", "options", "finish_reason", "follow_up",
)  # fmt: skip


class ImportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    file: str
    run: str
    study: Literal["cdur", "sacd"] = "cdur"
    columns: dict[str, str] = {}
    model: str = "imported"
    condition: str = "all"
    confidence_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    order: list[str] = []
    questions: str | None = None  # A question file, joined to the responses by id.

    @property
    def has_turns(self) -> bool:
        return self.study == "sacd"

    @field_validator("columns", mode="before")
    @classmethod
    def _columns(cls, value: Any) -> Any:
        if isinstance(value, str) and not value.lstrip().startswith("{"):
            pairs = [pair.partition("=") for pair in re.split(r"[,\s]\s*(?=\w+=)", value.strip())]
            value = {ours: theirs.strip() for ours, _, theirs in pairs}
        value = structured(value)
        reject_unknown(value, FIELDS)
        return value

    @field_validator("order", mode="before")
    @classmethod
    def _order(cls, value: Any) -> Any:
        """Not through YAML, which would read 007 as 7 and off as false."""
        if isinstance(value, str):
            return [name.strip(" '\"") for name in value.strip(" []").split(",")]
        if isinstance(value, list) and any(isinstance(name, bool) for name in value):
            raise ValueError("put names such as 'off' and 'on' in quotation marks")
        return value
