import pytest

from tests.sources.yaml.samples import FFT, one_case


def seeds(count):
    return f"seed: {list(range(count))}"


def test_thirty_thousand_cases_load(load):
    cases = load(one_case(f"sweep: {{{seeds(15_000)}, forward: [true, false]}}"))
    assert len({case.id for case in cases}) == 30_000


ALIASES = "a0: &a0 [0, 0]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))
CHAIN = "a0: &a0 [0]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 50))
TOO_MUCH = {
    "sweep": (one_case(f"sweep: {{{seeds(1000)}, shape: {[[1, n] for n in range(1, 1000)]}}}"), "limit of 50,000"),
    "cases": (
        f"defaults: {{{FFT}, sweep: {{{seeds(1000)}}}}}\ncases: {[{'id': i} for i in range(101)]}",
        "101,000 cases are more than the limit of 100,000",
    ),
    "values": (
        one_case(f"sweep: {{{seeds(5000)}}}", op="grouped_matmul_add", params=f"{{group_sizes: {[1] * 5000}}}"),
        "limit of 20,000,000 values",
    ),
    "list": ("cases: [" + "1," * 200_000, "cases: the list is longer than the limit of 100,000"),
    "aliases": (ALIASES, "limit of 20,000,000 values"),
    "nesting": ("cases: " + "[" * 40 + "]" * 40, "limit of 32 levels"),
    "endless nesting": ("cases: " + "[" * 1_000_000, " nest"),  # libyaml may be the first to refuse
    "nesting by alias": (CHAIN, "limit of 32 levels"),
    "tensor": (one_case(params="{shape: [1000000, 1000000]}"), "case 'a': inputs.x: complex64[1000000, 1000000] is"),
    "id": (f"cases: [{{id: {'a' * 1001}, {FFT}}}]", "limit of 1,000 characters"),
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_a_suite_past_a_limit_is_refused(refusal, what):
    text, message = TOO_MUCH[what]
    [line] = refusal(text)
    assert message in line


def test_written_values_are_limited(refusal, monkeypatch):
    monkeypatch.setattr("pipeline.sources.yaml.document.MAX_WRITTEN_VALUES", 5)
    assert refusal(one_case()) == ["suite.yaml:4: the file has more values than the limit of 5"]


def test_a_huge_file_is_refused(refusal):
    assert refusal(b"#" * (33 << 20)) == ["suite.yaml is larger than the limit of 32 MiB for a case file"]
