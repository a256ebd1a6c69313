"""The built-in kernels: plain torch, and the unmodified `ascend` backend against stand-ins for the vendor's modules."""

import subprocess
import sys
from pathlib import Path

import pytest

from pipeline import GoldenError, Selection
from pipeline.stages.execute import cann
from tests.stages.execute.goldens import doubling

SUITE = Path(__file__).with_name("small_suite.yaml").read_text()
BEYOND_A2 = ("gemv_oblong_c", "gemv_scaled", "matmul", "sizes")


def test_the_plain_kernels_agree_with_the_goldens(bench, golden_cli):
    bench.suite(SUITE)
    result = golden_cli("exec", bench.golden, "-o", bench.outputs, "--backend", "cpu", "--label", "commit=3f2a")
    assert result.exit_code == 0
    assert " ms  " in result.output
    assert "No NPU produced these outputs" in result.output
    assert set(bench.statuses(require_labels={"commit": "3f2a"}).values()) == {"pass"}


@pytest.mark.parametrize(
    ("soc", "torch_npu", "chip", "skipped"),
    [
        ("Ascend910B3", "2.7.1.post2", "a2", (*BEYOND_A2, "fft_a3_only")),
        ("Ascend910_9382", "2.13.0", "a3", BEYOND_A2),
        ("Ascend950PR_9599", "2.13.0", "950", ("gemv", "fft_a3_only")),
    ],
)
def test_each_chip_passes_what_it_supports_and_never_launches_the_rest(
    bench, npu, monkeypatch, soc, torch_npu, chip, skipped
):
    monkeypatch.setenv("FAKE_SOC", soc)
    monkeypatch.setenv("FAKE_TORCH_NPU", torch_npu)
    bench.suite(SUITE)
    made = bench.exec("ascend").provenance
    verdicts = bench.verdicts()
    assert bench.statuses() == {name: "skipped" if name.startswith(skipped) else "pass" for name in verdicts}
    passed = [case for case in verdicts.values() if case.status == "pass"]
    assert all(case.reason for case in verdicts.values() if case.status == "skipped")
    assert all(case.kernel_ms > 0 for case in passed)
    assert npu() == [f"{case.op} 0" for case in passed for _ in ("warm-up", "timed")]
    assert (made.backend, made.chip, made.device) == ("ascend", chip, f"npu:0 ({soc})")
    expected = {"cann": "8.5.0", "torch_npu": torch_npu, "torch_sip": "0.1.0", "pypto": "0.2.0"}
    assert made.versions.items() >= (expected | {"ASCEND_LAUNCH_BLOCKING": "0"}).items()


def test_ignore_limits_meets_the_traps_and_a_sticky_error_costs_one_case(bench, npu):
    bench.suite(SUITE)
    expected = {"gemv_oblong_c": "error", "gemv_scaled": "fail", "fft_a3_only": "pass", "sizes": "fail"}
    select = Selection(patterns=list(expected))
    bench.exec("ascend", ignore_limits=True, select=select)
    assert bench.statuses(select=select) == expected
    assert "AICORE: asdBlasCgemvBatched failed" in bench.verdicts()["gemv_oblong_c"].device_log


def test_own_kernels_on_an_npu_cannot_hide_behind_the_cpu_or_old_memory(bench, npu):
    names = ["lazy_second_time", "falls_back", "swallows_fault", "good", "on_cpu"]
    bench.cases(*map(doubling, names), doubling("for_950", "good", products=("950",)))
    bench.code("""
        import warnings, torch_npu
        warnings.simplefilter("ignore")
        seen = []
        def good(x, y): y.copy_(2 * x)
        def lazy_second_time(x):
            y = torch.empty(10, device="npu")
            if not seen: y.copy_(2 * x)
            seen.append(1)
            return y
        def falls_back(x):
            warnings.warn("CAUTION: The operator 'aten::mul' is not currently supported on the NPU backend "
                          "and will fall back to run on the CPU.")
            print("noise" * 10_000)
            return 2 * x
        def swallows_fault(x, y):
            torch_npu.fault()
            try: torch.npu.synchronize()
            except RuntimeError: pass
        def on_cpu(x): return 2 * x.cpu()
    """)
    bench.exec("ascend")
    verdicts = bench.verdicts()
    assert [case.status.value for case in verdicts.values()] == ["fail", "error", "fail", "pass", "error", "skipped"]
    assert "aten::mul" in verdicts["falls_back"].reason
    assert "on cpu, not on npu:0" in verdicts["on_cpu"].reason


def test_in_process_notices_a_fallback_and_launches_nothing_after_it(bench, npu):
    bench.cases(doubling("first", "double"), doubling("second", "double"))
    bench.code("def double(x): os.write(2, b'Now this operator will fallback to run on the CPU'); return 2 * x")
    words = "-m pipeline exec golden.h5 -o outputs.h5 --kernels kernels.py --in-process"
    result = subprocess.run([sys.executable, *words.split()], cwd=bench.folder, capture_output=True, check=True)
    assert result.stderr.count(b"Now this operator") == 1
    first, second = bench.verdicts().values()
    assert "fell back to the CPU" in first.reason
    assert "not run" in second.reason


SICKENING = """
    import torch_npu
    def double(x, fatal):
        if fatal:
            (HERE / f"sick-{torch.npu.current_device()}").touch()
            torch_npu.fault()
        (HERE / f"used-{torch.npu.current_device()}").touch()
        return 2 * x
"""


def sickening(fatal, count):
    return [doubling(f"case{number}", "double", params={"fatal": number == fatal}) for number in range(count)]


def test_all_cards_work_and_the_others_take_over_from_a_sick_one(bench, npu, monkeypatch):
    monkeypatch.setenv("FAKE_DEVICES", "3")
    (bench.folder / "sick-1").touch()
    bench.cases(*sickening(4, 12))
    bench.code(SICKENING)
    problems = bench.exec("ascend", devices="all").problems
    assert any("device 1 is not usable" in problem for problem in problems)
    assert sorted(path.name for path in bench.folder.glob("used-*")) == ["used-0", "used-2"]
    assert [name for name, status in bench.statuses().items() if status != "pass"] == ["case4"]


def test_the_last_card_lost_is_said_and_resume_finishes_without_retrying(bench, npu):
    bench.cases(*sickening(1, 4))
    bench.code(SICKENING)
    execution = bench.exec("ascend")
    [problem] = execution.problems
    assert "device 0 did not recover" in problem
    assert [run.reason.partition(":")[0] for run in execution.cases.values()] == ["", "RuntimeError", *["not run"] * 2]
    (bench.folder / "sick-0").unlink()
    bench.exec("ascend", resume=True)
    assert list(bench.statuses().values()) == ["pass", "error", "pass", "pass"]


def test_a_card_that_does_not_exist_is_refused(bench):
    bench.cases(doubling("double"))
    with pytest.raises(GoldenError, match="there is no cpu device 9999"):
        bench.exec(devices=[9999], in_process=True)


@pytest.mark.parametrize(
    ("name", "value", "exit_code", "advice"),
    [
        ("FAKE_SOC", "Ascend950DT_9591", 0, "cast_matmul             pass"),
        ("FAKE_NO_ASDSIP", "1", 1, "source asdsip's set_env.sh"),
        ("ASCEND_HOME_PATH", "", 2, "source CANN's set_env.sh"),
        ("FAKE_DEVICES", "0", 2, "npu-smi info"),
    ],
)
def test_doctor_says_what_works_and_what_to_do(npu, golden_cli, monkeypatch, name, value, exit_code, advice):
    monkeypatch.setenv(name, value)
    result = golden_cli("doctor")
    assert advice in result.output
    assert result.exit_code == exit_code


@pytest.mark.parametrize(
    ("soc", "chip"),
    [("Ascend910B2C", "a2"), ("Ascend910B4-1", "a2"), ("Ascend910B", "ascend910b"), ("Ascend310P3", "ascend310p3")],
)
def test_chip_names(soc, chip):
    assert cann.chip_of(soc) == chip
