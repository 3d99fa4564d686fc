"""Hidden reasoning is never the reply, whichever marks a model puts around it."""

import re

THINKING_MARKS = (  # What opens the thinking, and what closes it.
    ("<think>", "</think>"),  # Qwen3, DeepSeek-R1, SmolLM3, GLM
    ("<thinking>", "</thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("<thought>", "</thought>"),  # EXAONE Deep
    ("<scratchpad>", "</scratchpad>"),
    ("[THINK]", "[/THINK]"),  # Magistral
    ("<seed:think>", "</seed:think>"),  # Seed-OSS
    ("◁think▷", "◁/think▷"),  # Kimi-VL
    ("<|begin_of_thought|>", "<|end_of_thought|>"),  # OpenThinker
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Command A
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
)
_CLOSER = {opens.lower(): closes.lower() for opens, closes in THINKING_MARKS}
_MARK = re.compile("(" + "|".join(re.escape(mark) for pair in THINKING_MARKS for mark in pair) + ")", re.I | re.A)
_CHANNEL_HEADER = re.compile(r"(?:<\|end\|>)?<\|start\|>assistant| ?<\|constrain\|>\w{0,20}")


def split_thinking(text: str) -> tuple[str, str]:
    """A reply's (thinking, visible) parts, without the marks.

    Thinking that is never closed runs to the end. Where a chat template opened it, only the closing mark is in the
    reply, and everything before that mark is thinking.
    """
    if text.startswith("analysis") and "assistantfinal" in text:  # gpt-oss, decoded without its special tokens.
        thought, _, reply = text.removeprefix("analysis").rpartition("assistantfinal")
        return thought, reply
    first, *rest = _MARK.split(_CHANNEL_HEADER.sub("", text))
    thinking, shown, awaited = list[str](), [first], None
    for mark, piece in zip(map(str.lower, rest[::2]), rest[1::2], strict=True):
        if awaited:
            awaited = None if mark == awaited else awaited
        elif mark in _CLOSER:
            awaited = _CLOSER[mark]
        else:
            thinking += shown
            shown = []
        (thinking if awaited else shown).append(piece)
    return "".join(thinking), "".join(shown)
