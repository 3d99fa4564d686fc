"""The public files that the evidence notebooks read, each at one commit."""

from caldrift.readers.sources.download import Pinned

QWEN_THINKING = Pinned(
    "Linwei94/LLM-Calibration-Study", "ddc349e31695f3c2f8b8dfb2c3376a720914df55", "qwen_thinking.sha256", "MIT"
)
LETTER_PROBABILITIES = Pinned(
    "aMa2210/LLM_MCQ_LogProbs", "60ba8dbe96fbb3e7ef82c24bd47fbbc983c31cff", "letter_probabilities.sha256"
)
GPT_BUDGETS = Pinned(
    "Hypogenic-AI/reasoning-trace-robustnes-6b65-claude",
    "06adb7b3892f2d23b6e86bf9e9848789b8217b02",
    "gpt_budgets.sha256",
)
HAIKU_REFLECTION = Pinned(
    "kaustubhkislay/variable-reflection", "f4c004126f32f187aeed084d8787c0e3893243b8", "haiku_reflection.sha256", "MIT"
)
SELF_REVIEW = Pinned(
    "seanmichaelmcgee/metajudge", "6584d207349be3dece6731407f65b56925336f78", "self_review.sha256", "MIT"
)
_STEPS = "bhattadiCS/research-thesis-overthinking-boundary"
REVISION_STEPS = {  # Each model's file is pinned at a commit of its own.
    "Qwen2.5-7B": Pinned(_STEPS, "e6f7116d287b4b924f5e3e5e02708709b3d271f6", "revision_steps_qwen.sha256"),
    "Mistral-7B": Pinned(_STEPS, "6d64dc61ae2682100b1f852187850daad2046deb", "revision_steps_mistral.sha256"),
}
