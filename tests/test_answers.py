from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cases

from caldrift import grade, parse_reply
from caldrift.answers.grading import same_answer
from caldrift.answers.parsing import only_comments, parse_answer, parse_confidence
from caldrift.validate.reading import answer_logprob


@pytest.mark.parametrize("case", cases("replies"), ids=lambda case: case["why"])
def test_reply_cases(case):
    parsed = parse_reply(case["text"], truncated=case["truncated"])
    assert parsed.confidence == case["confidence"]
    assert parsed.answer is None if case["answer"] is None else grade(parsed.answer, case["answer"])


@pytest.mark.parametrize("case", cases("grading"), ids=lambda case: case["why"])
def test_grading_cases(case):
    assert grade(case["answer"], case["gold"]) is case["correct"]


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
    "no": ["No, it does not follow.", "false", "Not true"],
    "C": ["c", "(C)", "C. Paris", "Option C", "I think C", "C) Vitamin A", "C, not B"],
    "Cape Town": ["cape town", "Cape-Town", "It is Cape Town, not Pretoria.", "Not Pretoria but Cape Town"],
    "O((V + E) log V)": ["O((E+V) * log(V))", "$\\Theta((|V| + |E|) \\log |V|)$"],
    "O(n^2)": ["O(n²), though O(n) at best", "\\mathcal{O}(n^{2})"],
    "12 apples": ["12", "12 apples"],
}
WRONG = {
    "5": ["15", "5.5", "-5", "0.5", "5/7", "not 5", "4 or 5", "4-5", "more than 5", "fifty", "5 million", "", "5/0"],
    "1/6": ["0.2", "0.16", "11/6", "1/60", "6"],
    "0.5": ["0.54", "5"],
    "3.14": ["3.1"],
    "yes": ["yes or no", "eyes", "No, not yes"],
    "no": ["no idea", "I have no answer", "nothing", "Yes, no doubt"],
    "A": ["A cat", "B", "A or B", "(A) or (B)", "not A"],
    "I": ["I don't know", "I think B"],
    "Oslo": ["Oslofjord", "Oslo or Bergen", "Bergen or Oslo", "It isn't Oslo", "Oslo is not the answer"],
    "Sudan": ["South Sudan"],
    "C++": ["C", "C#"],
    "007": ["7"],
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
