"""What reports say of why a run is red."""

import random

import pytest

from pipeline.core.params import Params
from pipeline.report import markdown, terminal
from pipeline.report.frames import own_frames
from pipeline.report.patterns import patterns
from tests.report.samples import comparison, result, right, wrong


def explored(fails, count=60, seed=0):
    chance = random.Random(seed)
    cases = []
    for number in range(count):
        width = chance.choice([chance.randrange(1, 8192), 16 * chance.randrange(1, 512)])
        params = {"shape": [chance.randrange(1, 100), width], "dtype": chance.choice(["float16", "bfloat16"])}
        status = "fail" if fails(*params["shape"], params["dtype"]) else "pass"
        cases.append(result(f"c{number}", status, params=Params(params)))
    return comparison(*cases)


@pytest.mark.parametrize(
    ("fails", "said"),
    [
        (lambda rows, width, dtype: width % 16, "have shape[-1] % 16 != 0; none"),
        (lambda rows, width, dtype: dtype == "bfloat16", "have dtype=bfloat16; none"),
        (lambda rows, width, dtype: rows > 64, "have shape[-2] >= 6"),
        (
            lambda rows, width, dtype: width % 16 and dtype == "float16",
            "have shape[-1] % 16 != 0 and dtype=float16; none",
        ),
        (lambda rows, width, dtype: width % 16 and rows % 7, "passes do too"),
    ],
)
def test_the_rule_behind_the_failures_is_found(fails, said):
    [pattern] = patterns(explored(fails))
    assert said in pattern.text


def test_failures_by_chance_are_seldom_explained():
    def flaky(seed):
        chance = random.Random(-seed)
        return explored(lambda *_: chance.random() < 0.2, seed=seed)

    assert sum(bool(patterns(flaky(seed))) for seed in range(1, 41)) <= 2


def test_nothing_is_said_without_passes_or_of_one_cases_numbers():
    assert not patterns(explored(lambda *_: True))
    assert not patterns(
        comparison(*(result(f"c{n}", "pass" if n else "fail", params=Params({"n": n})) for n in range(9)))
    )


def test_two_bugs_are_explained_apart():
    def case(width, stress):
        status = "error" if stress == "large" else "fail" if width % 8 else "pass"
        return result(f"{width}{stress}", status, params=Params({"width": width}), stress=stress)

    run = comparison(*(case(width, stress) for width in (8, 9, 24, 28) for stress in ("", "large", "tiny")))
    first, second = sorted(pattern.text for pattern in patterns(run))
    assert "have stress=large; none" in first and "(region) have width % 8 != 0; none" in second


def test_the_terminal_and_markdown_say_it_too_with_how_the_limit_arose():
    facts = {"origin": "a sum of 9 terms", "fallback": "it calls scipy", "unjudged": 4096, "expected_nan": 1}
    run = comparison(
        result("norm"),
        result("norm.stress=tiny", stress="tiny", outputs={"y": right()}),
        result("norm.stress=large", "fail", stress="large", outputs={"y": wrong(**facts)}),
    )
    for text in (terminal.render(run, color=False), markdown.render(run)):
        for part in (
            "the one failure has stress=large; none of the 2 passes does",
            "stress large, which looks for an exp",
            "limit a sum of 9 terms not traced it calls scipy elements 4,096 (25%) not judged, 1 (<1%) NaN",
        ):
            assert part in " ".join(text.split())


RAISED = """Traceback (most recent call last):
  File "/src/pipeline/runtime/workers.py", line 3, in _answer
    return function(*args)
  File "/home/dev/kernels.py", line 7, in gelu
    return helper(x)
  File "/home/dev/helper.py", line 2, in helper
    return F.gelu(x, 3)
  File "/venv/lib/python3.11/site-packages/torch/nn/functional.py", line 9, in gelu
    raise TypeError
TypeError
"""
CRASHED = """Current thread 0x7f (most recent call first):
  File "/usr/lib/python3.11/ctypes/__init__.py", line 5 in string_at
  File "/home/dev/helper.py", line 2 in helper
  File "/home/dev/kernels.py", line 7 in gelu
"""


def test_the_users_own_frames_come_first():
    assert own_frames(RAISED) == [
        "/home/dev/helper.py:2 in helper: return F.gelu(x, 3)",
        "/home/dev/kernels.py:7 in gelu: return helper(x)",
    ]
    assert own_frames(CRASHED) == ["/home/dev/helper.py:2 in helper", "/home/dev/kernels.py:7 in gelu"]
    text = terminal.render(comparison(result("c", "error", log=RAISED)), color=False)
    assert text.index("/home/dev/helper.py:2") < text.index("functional.py")
