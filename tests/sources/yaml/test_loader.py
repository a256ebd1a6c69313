import re

import pytest

from pipeline.core.tolerance import Tolerance
from tests.sources.yaml.samples import FFT, one_case


def test_every_key_reaches_the_case(load, tmp_path):
    [case] = load(
        one_case(
            "description: any text",
            "seed: '12'",
            "tags: [smoke, 7]",
            'products: [A2, 950, "950"]',
            "allow_trivial: true",
            "accumulator: HF32",
            "overflow: saturate",
            "subnormals: flush",
            'tolerance: {rtol: 1e-4, atol: "1e-5"}',
        )
    )
    assert (case.origin, case.operator.params()["shape"]) == (f"{tmp_path}/suite.yaml:2", [2, 8])
    assert (case.description, case.seed, case.tags, case.products) == ("any text", 12, ("smoke", "7"), ("a2", "950"))
    assert (case.allow_trivial, case.accumulator, case.overflow, case.subnormals) == (True, "hf32", "saturate", "flush")
    assert case.tolerance == Tolerance("isclose", {"rtol": 1e-4, "atol": 1e-5})


@pytest.mark.parametrize("alpha", ["1e-4", '"1e-4"', "1.0E-04"])
def test_a_parameter_is_a_number_quoted_or_not(load, alpha):
    [case] = load(one_case(op="cgemv_batched", params=f'{{batch: "2", m: 010, n: 3, trans: N, alpha: {alpha}}}'))
    assert [case.operator.params()[name] for name in ("batch", "m", "trans", "alpha")] == [2, 10, "N", 1e-4]


def test_defaults_are_merged(load):
    plain, own = load("""
        seed: 7
        defaults:
          op: fft_c2c
          params: {shape: [2, 8], forward: false}
          tags: [smoke]
          products: [a2]
          tolerance: {rtol: 1, atol: 2}
        cases:
          - id: plain
          - {id: own, params: {shape: [1, 4]}, tags: [big], products: a3, tolerance: vendor, seed: 0}
        """)
    assert (plain.seed, plain.tags, plain.products, plain.tolerance.standard) == (7, ("smoke",), ("a2",), "isclose")
    assert (own.seed, own.tags, own.products, own.tolerance) == (0, ("smoke", "big"), ("a3",), Tolerance("vendor"))
    assert dict(own.operator.params()) == {"shape": [1, 4], "forward": False}


def test_a_sweep_is_a_product(load):
    cases = load(one_case("sweep: {forward: [True, false], seed: [1, 2]}"))
    assert [(case.id, case.operator.params()["forward"], case.seed) for case in cases] == [
        ("a.forward=true.seed=1", True, 1),
        ("a.forward=true.seed=2", True, 2),
        ("a.forward=false.seed=1", False, 1),
        ("a.forward=false.seed=2", False, 2),
    ]


def test_swept_ids_are_safe_in_a_shell_and_a_glob(load):
    cases = load(one_case("sweep: {shape: [[2, 8], [1, 3, 5]]}"))
    assert [case.id for case in cases] == ["a.shape=2x8", "a.shape=1x3x5"]
    cases = load(one_case("sweep: {alpha: [-1.5, 1e-3, (1+2j)]}", op="cgemv_batched", params="{batch: 1, m: 2, n: 2}"))
    assert all(re.fullmatch(r"[\w.=+-]+", case.id) for case in cases)


def test_a_stated_value_is_not_swept_by_the_defaults(load):
    cases = load("""
        defaults: {op: fft_c2c, params: {shape: [2, 8]}, sweep: {forward: [true, false]}}
        cases: [{id: a}, {id: b, params: {forward: false}}]
        """)
    assert [case.id for case in cases] == ["a.forward=true", "a.forward=false", "b"]


def test_a_given_seed_replaces_every_other(load):
    suite = f"seed: 1\ncases: [{{id: a, {FFT}}}, {{id: b, {FFT}, seed: 2}}, {{id: c, {FFT}, sweep: {{seed: [3]}}}}]"
    assert [case.seed for case in load(suite)] == [1, 2, 3]
    assert [case.seed for case in load(suite, seed=0)] == [0, 0, 0]


@pytest.mark.parametrize("stated", ["{y: {standard: vendor}}", "{y: vendor}"])
def test_a_tolerance_per_output(load, stated):
    [case] = load(one_case(f"tolerance: {stated}"))
    assert (case.tolerance, case.output_tolerances) == (None, {"y": Tolerance("vendor")})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tolerence: vendor", "tolerence: unknown key 'tolerence'; did you mean 'tolerance'?"),
        ("op: fft_c2c", "op: repeated key, first given on line 3"),
        ("tolerance: {rtol: 1, atol: 1, rtol: 2}", "tolerance.rtol: repeated key"),
        ("tolerance: {rtol: 1e-3}", "tolerance.rtol: give rtol and atol together"),
        ("tolerance: {rtol: small, atol: 0}", "tolerance.rtol: expected a number, got 'small'"),
        ("tolerance: {rtoll: 1, atol: 0}", "tolerance.rtoll: unknown key 'rtoll'; did you mean 'rtol'?"),
        ("tolerance: 1e-3", "tolerance: expected {rtol: R, atol: A} or the name of a standard"),
        ("tolerance: {standard: vendr}", "tolerance.standard: unknown standard 'vendr'; did you mean 'vendor'?"),
        ("tolerance: {out: {rtol: 1, atol: 1}}", "tolerance.out: unknown output 'out'; choose from: y"),
        ("tolerance: {y: vendor, rtol: 1}", "tolerance.rtol: give one tolerance for all outputs, or"),
        ("products: [a2, 951]", "products: unknown product '951'; did you mean '950'?"),
        ("products: []", "products: names no product"),
        ("allow_trivial: no", "allow_trivial: expected true or false, got 'no'"),
        ("accumulator: float61", "accumulator: unknown accumulator 'float61'; did you mean 'float16'?"),
        ("seed: -1", "seed: expected a whole number"),
        ("seed: 1.5", "seed: expected a whole number"),
        ("sweep: {foward: [true]}", "sweep.foward: unknown parameter 'foward'; did you mean 'forward'?"),
        ("sweep: {forward: true}", "sweep.forward: expected a list of one or more values"),
        ("sweep: {forward: []}", "sweep.forward: expected a list of one or more values"),
    ],
)
def test_an_error_names_file_line_case_and_field(refusal, line, message):
    [found] = refusal(one_case(line))
    assert found.startswith(f"suite.yaml:5: case 'a': {message}")


def test_all_errors_come_at_once_and_each_once(refusal):
    lines = refusal("""
        defaults: {params: {shape: [2, 8], froward: true}}
        cases:
          - {id: a, op: fft_c2c}
          - {id: b, op: fft_c2c}
          - {id: c, op: fft_2c}
          - {op: fft_c2c}
          - {id: d}
          - just text
        sead: 1
        """)
    assert lines == [
        "suite.yaml:1: case 'a': defaults.params.froward: unknown parameter 'froward'; did you mean 'forward'?",
        "suite.yaml:5: case 'c': op: unknown operator 'fft_2c'; did you mean 'fft_c2c'?",
        "suite.yaml:6: id: is required",
        "suite.yaml:7: case 'd': op: is required",
        "suite.yaml:8: cases: expected a mapping of names to values, got 'just text'",
        "suite.yaml:9: sead: unknown key 'sead'; did you mean 'seed'?",
    ]


def test_a_bad_parameter_is_placed_at_its_own_line(refusal):
    swept, missing = refusal("""
        cases:
          - id: a
            op: fft_c2c
            sweep:
              shape:
                - [2, 8]
                - [2, -8]
          - {id: b, op: fft_c2c}
        """)
    assert swept.startswith("suite.yaml:7: case 'a.shape=2x-8': sweep.shape: ")
    assert missing.startswith("suite.yaml:8: case 'b': params.shape: ")


def test_an_id_is_used_once(refusal):
    assert refusal(f"cases:\n- {{id: a, {FFT}}}\n- {{id: a, {FFT}}}") == [
        "suite.yaml:3: case 'a': id: already used at suite.yaml:2"
    ]
    assert "sweep: two combinations" in refusal(one_case("sweep: {forward: [true, TRUE]}"))[0]


def test_a_flood_of_errors_is_cut_short(refusal):
    lines = refusal("cases:\n" + "- {op: fft_c2c}\n" * 100)
    assert (len(lines), lines[-1]) == (21, "... and more")
