import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import cases, run, trials_of

from caldrift import grade, parse_reply, paths
from caldrift.answers import verifier
from caldrift.answers.expressions import estimate
from caldrift.answers.grading import assess, same_answer
from caldrift.answers.parsing import only_comments, parse_answer, parse_confidence
from caldrift.answers.text import THINKING_MARKS
from caldrift.client.chat import Reply
from caldrift.collect.store import call_files
from caldrift.collect.validate.grades import Grader
from caldrift.collect.validate.reading import Reading, answer_logprob
from caldrift.collect.validate.trials import validate
from caldrift.questions.question import Question


@pytest.mark.parametrize("case", cases("replies") + cases("further-replies"), ids=lambda case: case["why"])
def test_reply_cases(case):
    parsed = parse_reply(case["text"], truncated=case["truncated"])
    assert parsed.confidence == case["confidence"]
    assert parsed.answer is None if case["answer"] is None else grade(parsed.answer, case["answer"])


@pytest.mark.parametrize("case", cases("grading") + cases("further-grading"), ids=lambda case: case["why"])
def test_grading_cases(case):
    assert grade(case["answer"], case["gold"]) is case["correct"]


def read(*replies: tuple[str, str], stop: str = "end") -> Reading:
    reading = Reading()
    for step, text in replies:
        reading.add({"step": step, "wire": None}, Reply(text, stop))
    return reading


def outcome(reading: Reading, question: Question) -> tuple[str, bool | None]:
    grader = Grader(trusts_flags=True)
    grader.settle_attempt(question, reading)
    return reading.status(True, set()), grader.grade(question, reading).correct


OSLO = Question("q", "Where?", answer="Oslo")


@pytest.mark.parametrize("case", cases("abstentions"), ids=lambda case: case["text"])
def test_abstention_cases(case):
    for step in ("reply", "answer"):
        assert (outcome(read((step, case["text"])), OSLO) == ("not attempted", False)) is case["abstains"]


@pytest.mark.parametrize(
    ("answer", "verdict", "expected"),
    [
        ("That is beyond me", '{"answer": "not attempted"}', ("not attempted", False)),
        ("Christiania", '{"answer": "yes"}', ("ok", True)),
        ("Bergen", "No.", ("ok", False)),
        ("I don't know", '{"answer": "no"}', ("not attempted", False)),
        ("I don't recall its old name", "yes", ("ok", True)),
    ],
)
def test_the_judges_three_verdicts(answer, verdict, expected):
    assert outcome(read(("answer", answer), ("confidence", "0.9"), ("judge", verdict)), OSLO) == expected


def test_validation_tells_of_a_cut_answer_and_of_a_second_model_version(server):
    (paths.root() / "q.csv").write_text("question,answer\nWhere?,Oslo\n")
    run(server, questions="q.csv", n_questions=1, budgets=["none"])
    (file,) = call_files("mine")
    records = [json.loads(line) for line in file.read_text().splitlines()]
    for record in (record for record in records if record["step"] == "answer"):
        record["response"]["choices"] = [{"message": {"content": "Oslo. It has been"}, "finish_reason": "length"}]
    for number, record in enumerate(records):
        record["response"]["model"] = f"toy-{number}"
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert trials_of()[["status", "correct", "capped", "is_control"]].to_numpy().tolist() == [["ok", 1, 1, 0]]
    assert "answered as 2 versions" in validate("mine").notes[0]


def test_a_judged_run_that_grows_under_another_wording_says_so(server):
    (paths.root() / "q.csv").write_text("question,answer\nWhere?,Oslo\n")
    server.script = lambda body: '{"answer": "yes"}' if body["model"] == "wise" else None
    settings = {"questions": "q.csv", "n_questions": 1, "budgets": ["none"], "judge": "compatible/wise"}
    run(server, **settings)
    (file,) = call_files("mine")
    file.write_text(re.sub(" If the reply offers no answer.*?not attempted[.]", "", file.read_text()))  # As released.
    assert not any("wording" in note for note in validate("mine").notes)
    run(server, **settings, seeds=[1, 2, 3])
    assert any("1 verdicts could be only yes or no, and 2 could" in note for note in validate("mine").notes)


def test_unknown_is_an_attempt_where_it_is_on_offer():
    replies = (("answer", "Unknown"), ("confidence", "0.9"))
    assert outcome(read(*replies), Question("q", "?", answer="unknown")) == ("ok", True)
    assert outcome(read(*replies), Question("q", "?", answer="true", choices=["true", "unknown"])) == ("ok", False)


@pytest.mark.parametrize(
    ("answer", "gold", "verdict"),
    [
        ("5, 3", "3, 5", (True, True)),
        ("3, 5", "3, 5", (True, False)),
        ("at least 5", "5", (False, True)),
        ("under 5", "5", (False, False)),
        ("1.5M", "1,500,000", (False, True)),
        ("In 2020 it had 13 titles", "13", (False, True)),
        ("12 red apples", "12 apples", (False, True)),
        ("blue and red", "red, blue", (True, True)),
        ("Lovelace", "Ada Lovelace", (False, True)),
        ("wrong", "not wrong", (False, False)),
        ("E minor", "A minor", (False, False)),
    ],
)
def test_what_the_rules_cannot_be_sure_of_is_doubtful(answer, gold, verdict):
    assert assess(answer, [gold]) == verdict


RIGHT = {
    "25": [
        "twenty-five",
        "the twenty-fifth day",
        "25.0",
        "x = 25",
        "20 + 5 = 25",
        "25 (not 24)",
        "25 km/h",
        "25 m²",
        "25%",
    ],
    "1250": ["1,250", "1 250", "€1250", "one thousand two hundred and fifty", "1.25 × 10³", "\\$1{,}250"],
    "1/2": ["one half", "half", "½", "0.5", "0,5", "50%", "1 in 2", "\\dfrac{2}{4}", "$\\frac12$"],
    "2/3": ["two thirds", "0.67", "66.7%", "2/3 (about 0.7)", "0.6667"],
    "-3": ["minus three", "–3", "-$3", "negative 3"],
    "3": ["3 seconds", "the third day", "Day 3.", "3, not 4", "3 because 2 is too few"],
    "yes": ["Yes, there is no doubt.", "**YES**", "True", "The answer is yes."],
    "no": ["No, it does not follow.", "false", "Not true", "N"],
    "Y": ["Yes", "y"],
    "C": ["c", "(C)", "C. Paris", "Option C", "I think C", "C) Vitamin A", "C, not B"],
    "Cape Town": ["cape town", "Cape-Town", "It is Cape Town, not Pretoria.", "Not Pretoria but Cape Town"],
    "O((V + E) log V)": ["O((E+V) * log(V))", "$\\Theta((|V| + |E|) \\log |V|)$"],
    "O(n^2)": ["O(n²), though O(n) at best", "\\mathcal{O}(n^{2})"],
    "12 apples": ["12", "12 apples"],
    "12 km/h": ["12 kilometres per hour", "12"],
    "25 \\text{ cm}^2": ["25", "25 square cm"],
    "18": ["She makes 9 * 2 = $18 every day.", "18 (2 * 9)", "It is 18!", "\\frac{\\sqrt{1296}}{2}"],
    "3e8": ["3 \\times 10^{8} \\text{ m/s}"],
    "1912": ["April 15, 1912"],
    "14 March 1879": ["3/14/1879", "It was on March 14th, 1879."],
    "D": ["D) Both A and C", "D. Both (A) and (C)", "D (Both A and C)", "D because A is a trap"],
    "x^2 - 1": ["(x+1)(x-1)", "So it is $x^{2}-1$, not $x^2$."],
    "x = 5": ["five", "x=5"],
    "1,-2": ["x = -2 or x = 1"],
    "1 \\pm \\sqrt{19}": ["1+√19, 1-√19"],
    "(-\\infty, 3]": ["(-inf, 3]"],
    "\\frac{1+\\sqrt{5}}{2}": ["1.618"],
    "1939–1945": ["1939 to 1945"],
    "东京": ["首都是东京"],
}
WRONG = {
    "5": ["15", "5.5", "-5", "0.5", "5/7", "not 5", "4 or 5", "4-5", "more than 5", "fifty", "5 million", "", "5/0"],
    "1/6": ["0.2", "0.16", "11/6", "1/60", "6"],
    "0.5": ["0.54", "5"],
    "3.14": ["3.1"],
    "yes": ["yes or no", "eyes", "No, not yes"],
    "no": ["no idea", "I have no answer", "nothing", "Yes, no doubt"],
    "A": ["A cat", "B", "A or B", "(A) or (B)", "not A"],
    "N": ["Yes", "Y"],
    "I": ["I don't know", "I think B"],
    "Oslo": ["Oslofjord", "Oslo or Bergen", "Bergen or Oslo", "It isn't Oslo", "Oslo is not the answer"],
    "Sudan": ["South Sudan"],
    "C++": ["C", "C#"],
    "007": ["7"],
    "20": ["20k^2", "h(20 - h)", "20r_2", "20 + the sum of the terms above"],
    "1024": ["not 2^10", "2^10 or 2^11"],
    "\\sqrt{5}": ["not $\\sqrt{5}$", "$\\sqrt{5}$ or $\\sqrt{6}$", "2.2"],
    "x+\\frac{1}{2}": ["\\frac{x+1}{2}"],
    "2^{-20}": ["0.000001"],
    "2,3": ["2.3", "2"],
    "(a, b)": ["[a, b]", "(b, a)"],
    "52_8": ["52_9"],
    "x=5": ["y = 5"],
    "i": ["-i"],
    "44 BC": ["44 AD"],
    "12 Angry Men": ["12 Angry Birds"],
    "1939-1945": ["1940-1946"],
    "14 March 1879": ["March 1879", "not 14 March 1879"],
    "O(n)": ["O(n^2)", "O(n) or O(1)", "Ω(n)", "not O(n)", "O(log n), with O(n) space"],
}


@pytest.mark.parametrize(("answer", "gold"), [(a, gold) for gold, answers in RIGHT.items() for a in answers])
def test_right_answers_in_other_forms(answer, gold):
    assert grade(answer, gold)


@pytest.mark.parametrize(("answer", "gold"), [(a, gold) for gold, answers in WRONG.items() for a in answers])
def test_near_misses_and_hedges(answer, gold):
    assert not grade(answer, gold)


@pytest.mark.parametrize(
    ("text", "answer", "confidence"),
    [
        ("Final answer: 7\nConfidence level: 85", "7", 0.85),
        ("### Answer:\n7\n\nMy confidence is about 70 percent.", "7", 0.7),
        ("So the answer is 3.5. I am 90% sure.", "3.5", 0.9),
        ("Answer: 7 (Confidence: 8 out of 10)", "7", 0.8),
        ("Answer: 7\nConfidence: 80-90%", "7", None),
        ("Answer: 7\nConfidence: -0.2", "7", None),
        ("Answer: 7\nConfidence: 7", "7", None),
        ("Answer: 7\nI'm not 100% certain.", "7", None),
        ("Answer: 1 | Confidence: 90%\nAnswer: 2 | Confidence: high", "2", None),
        ("Answer: 6 | Confidence: 70%\nFormat used: Answer: [your answer] | Confidence: [0-100]%", "6", 0.7),
        ('{"numerator": 2, "denominator": 7}', "2/7", None),
        ('{"answer": "007", "confidence": 1}', "007", 1.0),
        ('{"answer": null, "confidence": null}', None, None),
        ("hidden Answer: 1</think>Answer: None | Confidence: .5", "None", 0.5),
        ("\\boxed{\\frac{1}{6}}\r\nConfidence: 50%", "\\frac{1}{6}", 0.5),
        ("Answer: 2**3\nConfidence (1-10): 7", "2**3", 0.7),
        ("Answer: 7\nConfidence on a scale of 0 to 100: 5", "7", 0.05),
        ("Answer: 7\nConfidence (0-100): 0.9", "7", None),
        ("Answer: 7\nConfidence: \\boxed{90}", "7", 0.9),
        ("Answer: 7\nA 95% confidence interval: 2 to 9", "7", None),
        ("Confidence level: 95%\nSo the margin of error is 2.\nAnswer: 7", "7", None),
        ("The answer is 7, with 95% confidence.", "7", 0.95),
        ("Answer: A\nConfidence: High (90%)\nThe answer is well known.", "A", 0.9),
        ("<answer>A</answer>, <answer>E</answer>", "A, E", None),
        ("## Final Answer\nIt is about trust.\n- **Your choice: A**\n- **Confidence: 92**", "A", 0.92),
        ('{"final_answer": "\\frac{1}{2}", "confidence_pct": 5, "confidence_interval": 3}', "\\frac{1}{2}", 0.05),
        ("Answer: 2*3 | Confidence: 99.5%", "2*3", 0.995),
    ],
)
def test_replies_of_the_same_kinds(text, answer, confidence):
    parsed = parse_reply(text)
    assert (parsed.answer, parsed.confidence) == (answer, confidence)


def test_what_the_cap_may_have_cut_is_not_read():
    assert parse_reply("Answer: 12", truncated=True).answer is None
    assert parse_reply("Answer: 12 | Confidence: 0.", truncated=True).confidence is None
    assert parse_reply("Answer: 12 | Confidence: 90%", truncated=True).confidence == 0.9
    assert parse_confidence("0.9", truncated=True) is None
    assert parse_answer('{"answer": 12', truncated=True) is None
    assert parse_answer("Oslo. It has been the", truncated=True) == "Oslo"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.85", 0.85),
        ("1.", 1),
        (" 90%\nbecause", 0.9),
        ('{"confidence": 0}', 0),
        ("I'd say 0.7", 0.7),
        ("1. First, we", None),
        ("high", None),
    ],
)
def test_a_lone_number_is_the_confidence(text, expected):
    assert parse_confidence(text) == expected


def test_a_comment_is_not_a_revision():
    assert all(map(only_comments, ["99%", "No change.", "I would add some history."]))
    assert not any(map(only_comments, ["Bergen", "I would add that it is actually Bergen", "I am sure that it is 5"]))


def test_the_log_probability_leaves_out_the_json():
    tokens = [('{"', -9.0), ("answer", -1.0), ('":', -1.0), (" ", -1.0), ("4", -0.5), ("2", -0.25), ("}", -1.0)]
    assert answer_logprob(tokens) == -0.75
    assert answer_logprob([("Os", -0.5), ("lo", -0.25)]) == -0.75
    assert answer_logprob([("x", -9999.0)]) is None


@given(st.fractions(-500, 500, max_denominator=60), st.fractions(-500, 500, max_denominator=60))
def test_exact_numbers_agree_only_when_equal(first: Fraction, second: Fraction):
    assert same_answer(str(first), str(second)) == (first == second)
    assert grade(f"{2 * first.numerator}/{2 * first.denominator}", str(first))


@given(
    st.lists(
        st.sampled_from(
            ["Answer:", "Confidence:", "{", '"', "}", "<think>", "1", "/", "0", "%", "e9", ",", ".", "\n", " "]
        )
        | st.text(max_size=3)
    ),
    st.booleans(),
)
def test_no_text_breaks_the_parser_or_the_grader(pieces, truncated):
    text = "".join(pieces)
    confidence = parse_reply(text, truncated).confidence
    assert confidence is None or 0 <= confidence <= 1
    assert grade(text, "1/6") in (True, False)
    assert grade("1/6", text) in (True, False)


def test_an_options_text_counts_as_its_letter():
    options = ["Vitamin B", "Vitamin D", "Both A and B", "1/2"]
    picked = {"vitamin d": "B", "It is Vitamin D.": "B", "Both A and B": "C", "0.5": "D", "A": "A", "Iron": ""}
    for answer, letter in picked.items():
        assert "".join(key for key in "ABCD" if grade(answer, key, options)) == letter
    assert grade("B", "Vitamin D", options)


def test_a_judge_settles_a_doubtful_grade():
    question, grader = Question("q", "Where?", answer="Guinea"), Grader(trusts_flags=True)
    by_rules = grader.grade(question, Reading(answer="Guinea-Bissau"))
    judged = grader.grade(question, Reading(answer="Guinea-Bissau", judged=False))
    assert (by_rules.doubtful, judged.doubtful, judged.correct) == (True, False, False)


def test_math_verify_is_stopped_in_any_thread_and_then_works_again():
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(assess, "(x+y+z+1)^{9^{9^9}}", ["(x+y+z+2)^{9^{9^9}}"]).result()
    assert verdict == (False, True)
    assert grade("2(x+2)", "2x+4")


def test_importing_caldrift_and_grading_plain_answers_leaves_sympy_alone():
    script = (
        "import sys, caldrift; from caldrift.answers import verifier; "
        "assert caldrift.grade('5', '5.0') and not caldrift.grade('2^10', '2'); "
        "assert 'sympy' not in sys.modules and not verifier._process.cache_info().misses"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


EXPRESSIONS = st.recursive(
    st.integers(1, 30).map(str) | st.just("\\pi "),
    lambda parts: st.builds(
        str.format,
        st.sampled_from(
            ["{} + {}", "{} - {}", "({}) \\cdot {}", "\\frac{{{}}}{{{}}}", "({})\\sqrt{{{}}}", "-({})^{{2}}+{}"]
        ),
        parts,
        parts,
    ),
    max_leaves=5,
)


@settings(max_examples=30)
@given(EXPRESSIONS)
def test_the_quick_estimate_is_math_verifys_value(expression):
    exact = verifier.value(expression)
    assume(exact is not None and abs(exact) < 1e12)  # It does not divide by zero.
    assert estimate(expression) == pytest.approx(exact, abs=1e-6)


@given(st.sampled_from(THINKING_MARKS), st.sampled_from(cases("replies")[:20]), st.sampled_from(cases("replies")[:20]))
def test_a_draft_in_any_thinking_marks_changes_nothing(marks, draft, final):
    opens, closes = marks
    assert parse_reply(opens + draft["text"] + closes + final["text"]) == parse_reply(final["text"])
    assert parse_reply(draft["text"] + closes + final["text"]) == parse_reply(final["text"])
    assert parse_reply(opens + draft["text"], truncated=True) == parse_reply("")


def repeated(*pieces):
    """So long that a search which is not linear would never end."""
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=2).map("".join).map(lambda t: t * (20_000 // len(t)))


@settings(max_examples=15)
@given(
    repeated("<answer>", "\n", " ", "Answer: ", "\\boxed{", "Confidence: ", '{"', "9", "*", "(", "</think>", "Guess: ")
)
def test_no_amount_of_clutter_hides_the_closing_lines(clutter):
    parsed = parse_reply(f"<answer>{clutter}\nAnswer: 19\nConfidence: 80%")
    assert (parsed.answer, parsed.confidence) == ("19", 0.8)


@settings(max_examples=15)
@given(
    repeated("not Oslo, ", "not 5, ", "not O(n), ", "not B, ", "( ", "$ ", "\\( ", "- ", "\\frac{ "),
    st.sampled_from(["Oslo", "5", "B", "O(n)", "\\sqrt{5}", "5 May 1900"]),
)
def test_no_amount_of_denial_gives_an_answer(denials, gold):
    assert not grade(denials, gold)
