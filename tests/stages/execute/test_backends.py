"""The built-in kernels: plain torch, and the unmodified `ascend` backend through the real torch_npu."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from pipeline import GoldenError, Selection
from pipeline.core.tensors import View
from pipeline.stages.execute import cann
from tests.stages.execute.goldens import case, doubling, output, tensor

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
    ("soc", "chip", "skipped"),
    [
        ("Ascend910B3", "a2", (*BEYOND_A2, "fft_a3_only")),
        ("Ascend910_9382", "a3", BEYOND_A2),
        ("Ascend950PR_9599", "950", ("gemv", "fft_a3_only")),
    ],
)
def test_each_chip_passes_what_it_supports_and_never_launches_the_rest(bench, npu, monkeypatch, soc, chip, skipped):
    monkeypatch.setenv("STAND_IN_SOC", soc)
    monkeypatch.setenv("INF_NAN_MODE_FORCE_DISABLE", "1")
    bench.suite(SUITE)
    made = bench.exec("ascend").provenance
    verdicts = bench.verdicts()
    assert bench.statuses() == {name: "skipped" if name.startswith(skipped) else "pass" for name in verdicts}
    passed = [case for case in verdicts.values() if case.status == "pass"]
    assert all(case.reason for case in verdicts.values() if case.status == "skipped")
    assert all(case.kernel_ms > 0 for case in passed)
    names = {"grouped_matmul_add": "aclnnGroupedMatmulAdd" + "V2" * (chip == "950")}
    names["lightning_indexer"] = "aclnnLightningIndexer"
    launches = [f"{names.get(case.op, case.op)} 0" for case in passed for _ in ("warm-up", "timed")]
    assert [launch for launch in npu() if launch != "aclnnAdd 0"] == launches  # which probes the card
    assert (made.backend, made.chip, made.device) == ("ascend", chip, f"npu:0 ({soc})")
    expected = {"cann": "8.5.0", "torch_npu": "2.13.0", "torch_sip": "0.1.0", "pypto": "0.2.0"}
    assert made.versions.items() >= (expected | {"INF_NAN_MODE_FORCE_DISABLE": "1"}).items()


def test_ignore_limits_meets_the_traps_and_a_sticky_error_costs_one_case(bench, npu):
    bench.suite(SUITE)
    expected = {"gemv_oblong_c": "error", "gemv_scaled": "fail", "fft_a3_only": "pass", "sizes": "fail"}
    select = Selection(patterns=list(expected))
    bench.exec("ascend", ignore_limits=True, select=select)
    assert bench.statuses(select=select) == expected
    faulted = bench.verdicts()["gemv_oblong_c"]
    assert "507015" in faulted.reason
    assert "asdBlasCgemvBatched failed" in faulted.device_log


def test_own_kernels_on_an_npu_cannot_hide_behind_the_cpu_or_old_memory(bench, npu, monkeypatch):
    for name in ("RANK", "TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING"):
        monkeypatch.setenv(name, "1")
    expected = {
        "lazy_second_time": ("fail", "", ""),
        "refuses": ("error", "refused", "wrong dtype or rank"),
        "lacks_operator": ("error", "", "aclnnSwiGlu"),
        "on_cpu": ("error", "", "on cpu, not on npu:0"),
        "falls_back_silently": ("error", "", "fell back to the CPU for aten.var.correction"),
        "falls_back_in_scatter": ("error", "", "fell back to the CPU for aten.scatter_reduce"),
        "asks_the_host": ("pass", "", ""),
        "falls_back": ("error", "fault", "aten::special_bessel_j0"),
        "too_large": ("error", "fault", "NPU out of memory"),
        "swallows_failure": ("error", "fault", "no longer works"),
        "good": ("pass", "", ""),
    }
    bench.cases(*map(doubling, expected), doubling("for_950", "good", products=("950",)))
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
        def refuses(x): torch_npu.npu_grouped_matmul_add_(x, x, x, x)
        def lacks_operator(x): return torch_npu.npu_swiglu(x)
        def on_cpu(x): return 2 * x.cpu()
        def falls_back_silently(x): x.var(correction=0.5); return 2 * x
        def falls_back_in_scatter(x): return (2 * x).scatter_reduce(0, torch.arange(10).npu(), x, "amax")
        def asks_the_host(x): x.cpu().var(correction=0.5); return 2 * x
        def falls_back(x):
            torch.special.bessel_j0(x)
            print("noise" * 10_000)
            return 2 * x
        def too_large(x): torch.empty(1 << 32, device="npu")
        def swallows_failure(x, y):
            good(x, y)
            try: x.sin(); torch.npu.synchronize()  # the stand-in lacks it, so it fails in torch_npu's queue
            except RuntimeError: pass
    """)
    bench.exec("ascend")
    assert bench.statuses() == {name: status for name, (status, *_) in expected.items()} | {"for_950": "skipped"}
    with bench.read() as outputs:
        for name, (_, cause, reason) in expected.items():
            assert (name, outputs.cases[name].cause) == (name, cause)
            assert reason in outputs.cases[name].reason
        first_in_their_process = [name for name in expected if not outputs.cases[name].after]
    assert first_in_their_process == ["lazy_second_time", "too_large", "swallows_failure", "good"]


def test_buffers_on_an_npu_are_ordinary_tensors_between_guards(bench, npu):
    values = np.arange(2 * 20 * 40).reshape(2, 20, 40) % 50
    x, twice = tensor(values, "float16"), output(tensor(2 * values, "float16"))
    in_place = {"x": structs.replace(twice, overwrites="x")}
    nz = structs.replace(x, format="FRACTAL_NZ")
    transposed = structs.replace(x, view=View((2, 40, 20), (800, 1, 40)))
    bench.cases(
        case("ordinary", {"x": x}, {"y": twice}),
        case("nz", {"x": nz}, in_place),
        case("nz_again", {"x": nz}, in_place, "nz"),
        case("view", {"x": transposed}, {"y": output(tensor(2 * values.swapaxes(1, 2), "float16"))}),
        case("turns_old", {"x": x}, {"y": twice}),
        case("before_torch_2_3", {"x": x}, in_place),
        case("slot_minus_one", {"x": x}, in_place),
    )
    bench.code("""
        import torch_npu
        def ordinary(x, y):
            for each in (x, y):
                assert (each.storage_offset(), each.untyped_storage().nbytes(), each._base) == (0, 3200, None)
                assert torch_npu._C._tensor_construct_from_storage(each.untyped_storage()).shape == each.shape
            torch.add(x, x, out=y)
        def nz(x):
            assert (int(torch_npu.get_npu_format(x)), x.shape) == (29, (2, 20, 40))
            held = torch.frombuffer((ctypes.c_char * 6144).from_address(x.data_ptr()), dtype=x.dtype)
            assert held.view(2, 3, 2, 16, 16)[1, 2, 1, 3, 5] == (800 + 19 * 40 + 37) % 50
            held *= 2
            torch.UntypedStorage._swap_data_ptr_ = property()  # from now on, as in a torch that lacks it
        def view(x):
            assert x.stride() == (800, 1, 40)
            return x + x
        from pipeline.stages.execute.worker.ascend import Ascend
        def turns_old(x): Ascend.cuts_storage = False; return x + x
        def before_torch_2_3(x):
            assert x.storage_offset() == 0
            x.add_(x)
            Ascend.cuts_storage = x.untyped_storage().nbytes() > x.nbytes or Ascend.cuts_storage
        def slot_minus_one(x):
            x.add_(x)
            ctypes.memset(x.data_ptr() - 80, 0, 80)
    """)
    runs = bench.exec("ascend").cases
    assert bench.statuses() == dict.fromkeys(runs, "pass") | {"slot_minus_one": "fail"}
    assert runs["slot_minus_one"].violations == ("write out of bounds: 80 guard byte(s) changed before the start of x",)


def test_in_process_notices_a_fallback_and_launches_nothing_after_it(bench, npu):
    bench.cases(doubling("first", "double"), doubling("second", "double"))
    bench.code("def double(x): torch.special.bessel_j0(x); return 2 * x")
    words = "-m pipeline exec golden.h5 -o outputs.h5 --kernels kernels.py --in-process"
    result = subprocess.run([sys.executable, *words.split()], cwd=bench.folder, capture_output=True, check=True)
    assert result.stderr.count(b"CAUTION") == 1
    first, second = bench.verdicts().values()
    assert "fell back to the CPU" in first.reason
    assert "not run" in second.reason


SICKENING = """
    import device
    def double(x, fatal):
        (HERE / f"used-{torch.npu.current_device()}").touch()
        if fatal:
            (HERE / f"sick-{torch.npu.current_device()}").touch()
            device.fail("on purpose")
        return 2 * x
"""


def sickening(fatal, count):
    return [doubling(f"case{number}", "double", params={"fatal": number == fatal}) for number in range(count)]


def test_all_cards_work_and_the_others_take_over_from_a_sick_one(bench, npu, monkeypatch):
    monkeypatch.setenv("STAND_IN_CARDS", "3")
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
    ("soc", "chip"),
    [("Ascend910B2C", "a2"), ("Ascend910B4-1", "a2"), ("Ascend910B", "ascend910b"), ("Ascend310P3", "ascend310p3")],
)
def test_chip_names(soc, chip):
    assert cann.chip_of(soc) == chip


def test_the_allocator_adds_32_bytes_but_on_a_950_with_a_new_cann():
    hosts = [("a2", "9.1.0"), ("950", "9.0.0"), ("950", "unknown"), ("950", "9.1.0"), ("950", "10.0.RC1")]
    assert [cann.added_bytes(*host) for host in hosts] == [32, 32, 32, 0, 0]


def test_the_device_log_includes_that_of_sip(tmp_path, monkeypatch):
    monkeypatch.delenv("ASCEND_PROCESS_LOG_PATH", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "asdsip").mkdir()
    for pid in (7, 77):
        (tmp_path / "asdsip" / f"asdsip_{pid}_20260101.log").write_text(f"from {pid}.")
    assert cann.device_log(7, 0).endswith("from 7.")
