"""Every parameter of a collection, checked before anything is sent."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from caldrift import paths
from caldrift.client.chat import Json, Reasoning
from caldrift.client.endpoint import Endpoint, check_base_url
from caldrift.client.providers import split_model
from caldrift.errors import CaldriftError
from caldrift.protocols import prompts
from caldrift.studies.cdur.protocol import PRESETS, Budget

Count = Annotated[int, Field(ge=1, le=10**9)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Parameters = TypeVar("Parameters", bound=BaseModel)


def reject_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the parameters are {', '.join(known) or 'none'}"
            raise CaldriftError(f"unknown parameter {name!r}; {hint}")


def checked(kind: type[Parameters], given: Mapping[str, Any]) -> Parameters:
    """`kind` from what a user typed, or a one-line error that names the parameter. None means the default."""
    reject_unknown(given, kind.model_fields)
    try:
        return kind(**{name: value for name, value in given.items() if value is not None and value != ""})
    except ValidationError as fault:
        first = fault.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), CaldriftError):
            raise cause from None
        name = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise CaldriftError(f"parameter {name} is required") from None
        raise CaldriftError(f"parameter {name}={first['input']!r:.80}: {first['msg'].lower()}") from None


def structured(value: Any) -> Any:
    """Lists and mappings reach us as text from make and from `papermill -p`."""
    if not isinstance(value, str):
        return value
    try:
        return yaml.safe_load(value if value.lstrip()[:1] in "[{" else f"[{value}]")
    except yaml.YAMLError:
        raise ValueError("is not a valid list or mapping") from None


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")[:80]


class Settings(BaseModel):
    """docs/parameters.md describes each field."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    study: Literal["cdur", "sacd", "cabstop"] = "cdur"
    model: str
    run: str = ""
    base_url: str | None = None

    questions: str = ""
    n_questions: Count | None = None
    question_seed: int = 0
    seeds: list[int] = Field([], min_length=1, max_length=10_000)

    temperature: Annotated[float, Field(ge=0, le=2)] | None = 0.7
    answer_format: Literal["constrained", "free"] = "constrained"
    budgets: dict[str, Budget] = Field(PRESETS["paper"], min_length=1)
    protocol: Literal["paper", "authors"] = "paper"
    reply_tokens: Count = 1024
    interval: Count = 128
    max_tokens: Count = 2048
    k: int = Field(5, ge=1, le=100)
    continuation: Literal["auto", "prefill", "prompted"] = "auto"

    reasoning: Reasoning = None
    thinking_tokens: int = Field(0, ge=0)
    logprobs: bool | None = None
    extra_body: Json = {}
    judge: str | None = None
    judge_base_url: str | None = None

    concurrency: int = Field(8, ge=1, le=512)
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    timeout: float = Field(600, gt=0)
    retries: int = Field(10, ge=0, le=100)
    cache: bool = True
    shard: tuple[Count, Count] = (1, 1)

    dry_run: bool = False
    max_calls: Count | None = None
    max_cost: Amount | None = None
    price_in: Amount | None = None
    price_out: Amount | None = None
    judge_price_in: Amount | None = None
    judge_price_out: Amount | None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _seeds(cls, value: Any) -> Any:
        if isinstance(value, str):
            if span := re.fullmatch(r"(\d{1,4}) ?(?:-|\.\.) ?(\d{1,4})", value):
                return list(range(int(span[1]), int(span[2]) + 1))
            return re.findall(r"[^\s,\[\]()]+", value)
        return [value] if isinstance(value, int) else value

    @field_validator("budgets", mode="before")
    @classmethod
    def _budgets(cls, value: Any) -> Any:
        value = PRESETS[value] if isinstance(value, str) and value in PRESETS else structured(value)
        if not isinstance(value, list):
            return value
        if unknown := [name for name in value if str(name) not in PRESETS["paper"]]:
            raise CaldriftError(f"budgets: {unknown[0]!r} is none of {', '.join([*PRESETS, *PRESETS['paper']])}")
        return {name: budget for name, budget in PRESETS["paper"].items() if name in value}

    @field_validator("shard", mode="before")
    @classmethod
    def _shard(cls, value: Any) -> Any:
        return re.split(r"\s*(?:/|of|,)\s*", value.strip("[] ")) if isinstance(value, str) else value

    @field_validator("temperature", "reasoning", "extra_body", mode="before")
    @classmethod
    def _typed_text(cls, value: Any) -> Any:
        if isinstance(value, str) and value.startswith("{"):
            return structured(value)
        return None if value == "default" else int(value) if isinstance(value, str) and value.isdigit() else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        name = split_model(self.model)[1]
        self.run = paths.check_run_name(self.run or f"{self.study}-{slug(name)}")
        if self.run == paths.AUTHORS_RUN:
            raise CaldriftError(f"run {self.run!r} is kept for the SACD authors' responses; choose another")
        self.questions = self.questions or {"cdur": "traps", "sacd": "sacd", "cabstop": "traps-only"}[self.study]
        self.seeds = sorted(set(self.seeds)) or ([1, 2, 3] if self.study == "cdur" else [1])
        if self.protocol == "authors" and "temperature" not in self.model_fields_set:
            self.temperature = 0.0
        for url in filter(None, (self.base_url, self.judge_base_url)):
            check_base_url(url)
        if self.judge:
            split_model(self.judge)
        self._check_combinations()
        return self

    def _check_combinations(self) -> None:
        if self.shard[0] > self.shard[1]:
            raise CaldriftError(f"shard {self.shard[0]}/{self.shard[1]} must be i/n, with i from 1 to n")
        if (self.price_in is None) != (self.price_out is None):
            raise CaldriftError("price_in and price_out must be given together")
        if self.max_cost is not None and self.price_in is None:
            raise CaldriftError("max_cost needs price_in and price_out, in dollars per million tokens")
        if self.max_cost is not None and self.judge and None in (self.judge_price_in, self.judge_price_out):
            raise CaldriftError("max_cost with a judge needs judge_price_in and judge_price_out")
        if self.judge and self.study == "cabstop":
            raise CaldriftError("judge is for the cdur and sacd studies")
        for study, names in STUDY_FIELDS.items():
            for name in names:
                if study != self.study and getattr(self, name) != Settings.model_fields[name].default:
                    raise CaldriftError(f"{name} is a parameter of the {study} study, not of {self.study}")

    @property
    def constrained(self) -> bool:
        return self.answer_format == "constrained" and self.protocol == "paper"

    def of_run(self) -> Json:
        """What must be the same for every model of a run."""
        fixed = self.model_dump(mode="json", include={*_RUN_FIELDS, *STUDY_FIELDS[self.study]} - {"continuation"})
        return fixed | {"prompts": prompts.BY_PROTOCOL["authors" if self.protocol == "authors" else self.study]}

    def of_model(self) -> Json:
        """What may differ between a run's models, but not between one model's calls."""
        return self.model_dump(mode="json", include={"reasoning", "thinking_tokens", "extra_body"})

    def endpoint(self) -> Endpoint:
        return Endpoint(self.model, self.base_url, self.reasoning, self.thinking_tokens, False, self.extra_body)

    def judge_endpoint(self) -> Endpoint | None:
        if not self.judge:
            return None
        same_provider = split_model(self.judge)[0] == split_model(self.model)[0]
        url = self.judge_base_url or (self.base_url if same_provider else None)
        return Endpoint(self.judge, url, thinking_tokens=2048)  # Room for a judge that thinks.


_RUN_FIELDS = ("temperature", "answer_format", "question_seed")
STUDY_FIELDS = {
    "cdur": ("budgets",),
    "sacd": ("protocol", "reply_tokens"),
    "cabstop": ("interval", "max_tokens", "k", "continuation"),
}
