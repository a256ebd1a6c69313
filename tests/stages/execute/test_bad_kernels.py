import signal
import subprocess
import sys

import pytest

from tests.stages.execute.goldens import doubling
from tests.stages.execute.processes import is_running, wait_until


def test_an_exception_a_crash_or_a_hang_costs_only_its_case(bench):
    bad = {"raises": "ValueError: no", "segfault": "SIGSEGV", "oom": "out of memory", "hangs": "timed out after 2 s"}
    bench.cases(*(each for name in bad for each in (doubling(name), doubling(f"after_{name}", "good"))))
    bench.code("""
        def good(x): print(os.getpid()); return 2 * x
        def raises(x): os.write(2, b"last words"); raise ValueError("no")
        def segfault(x): ctypes.string_at(1)
        def oom(x): os.kill(os.getpid(), 9)
        def hangs(x): ctypes.PyDLL(None).sleep(600)
    """)
    bench.exec(timeout=2)
    verdicts = bench.verdicts()
    for name, reason in bad.items():
        assert (verdicts[name].status, verdicts[f"after_{name}"].status) == ("error", "pass")
        assert reason in verdicts[name].reason
    assert "last words" in verdicts["raises"].log
    assert "in hangs" in verdicts["hangs"].log
    with bench.read() as outputs:
        pids = {int(outputs.cases[f"after_{name}"].log.split()[0]) for name in bad}
        causes = [outputs.cases[name].cause for name in bad]
        after = [outputs.cases[f"after_{name}"].after for name in bad]
    assert len(pids) == len(bad)
    assert causes == ["refused", "fault", "fault", "fault"]
    assert after == ["raises", "", "", ""]  # only a refusal leaves the worker alive
    assert not any(map(is_running, pids))


def test_among_many_small_cases_each_is_launched_once_in_order_and_none_after_a_stray_write(bench):
    ops = ["changes_input" if number == 70 else "raises" if number == 100 else "good" for number in range(150)]
    bench.cases(*(doubling(f"c{number}", op, size=number + 1) for number, op in enumerate(ops)))
    bench.code("""
        def good(x):
            with open(HERE / "launches", "a") as file: print(len(x) - 1, os.getpid(), file=file)
            print(len(x) - 1)
            return 2 * x
        def changes_input(x): y = good(x); x[0] = 0; return y
        def raises(x): good(x); raise ValueError("no")
    """)
    bench.exec()
    launches = [tuple(map(int, line.split())) for line in (bench.folder / "launches").read_text().splitlines()]
    assert [number for number, _ in launches] == [n for n in range(150) for _ in range(1 if n == 100 else 2)]
    assert not {pid for number, pid in launches if number <= 70} & {pid for number, pid in launches if number > 70}
    verdicts = bench.verdicts()
    assert {name: case.status for name, case in verdicts.items() if case.status != "pass"} == {
        "c70": "fail",
        "c100": "error",
    }
    assert all(verdicts[f"c{number}"].log == f"{number}\n" * 2 for number in range(150) if number != 100)


def test_stray_writes_fail_a_case_whose_values_are_right(bench):
    violations = {
        "past_output": "past the end of y",
        "before_output": "before the start of y",
        "past_input": "past the end of x",
        "rounds_up": "past the end of y",
        "changes_input": "input x was changed: 1 element(s), the first at flat index 3",
    }
    allowed = doubling("allowed", "changes_input", may_change=("x",))
    bench.cases(*map(doubling, violations), allowed)
    bench.code("""
        def beside(t, shift):
            return torch.frombuffer((ctypes.c_float * 1).from_address(t.data_ptr() + 4 * shift), dtype=t.dtype)
        def past_output(x, y): y[:] = 2 * x; beside(y, 10).zero_()
        def before_output(x, y): y[:] = 2 * x; beside(y, -1).zero_()
        def past_input(x): beside(x, 10).zero_(); return 2 * x
        def rounds_up(x, y): y[:] = 2 * x; beside(y, 10).copy_(beside(x, 10))
        def changes_input(x): y = 2 * x; x[3] = 0; return y
    """)
    runs = bench.exec(in_process=True).cases
    for name, text in violations.items():
        [violation] = runs[name].violations
        assert text in violation
    assert bench.statuses() == dict.fromkeys(violations, "fail") | {"allowed": "pass"}


@pytest.mark.parametrize(("dtype", "sentinel"), [("float32", "nan"), ("int32", "-1515870811")])
def test_an_unwritten_element_shows_whoever_allocates(bench, dtype, sentinel):
    bench.cases(doubling("ours", dtype=dtype), doubling("theirs", dtype=dtype))
    bench.code("""
        def ours(x, y): y[:-1] = 2 * x[:-1]
        def theirs(x): y = torch.empty_like(x); ours(x, y); return y
    """)
    bench.exec(in_process=True)
    with bench.read() as outputs:
        assert {str(outcome.results[0]["y"].values()[-1]) for outcome in outputs.cases.values()} == {sentinel}


def test_every_launch_is_judged_and_gets_the_whole_timeout(bench):
    names = ["steady", "wrong_warm_up", "wrong_once", "slow"]
    bench.cases(*map(doubling, names))
    bench.code("""
        import collections
        calls, reused = collections.Counter(), torch.zeros(10)
        def wrong_at(launch, x):
            calls[launch] += 1
            return reused.copy_(2 * x + (calls[launch] == launch))
        def steady(x): return 2 * x
        def wrong_warm_up(x): return wrong_at(1, x)
        def wrong_once(x): return wrong_at(4, x)
        def slow(x): time.sleep(0.3); return 2 * x
    """)
    runs = bench.exec(repeat=7, timeout=2).cases
    assert [runs[name].identical for name in names] == [True, False, False, True]
    assert list(bench.statuses().values()) == ["pass", "fail", "fail", "pass"]
    with bench.read() as outputs:
        outcome = outputs.cases["wrong_once"]
        assert (outcome.launches, len(outcome.times_ms), len(outcome.results)) == (8, 7, 2)


def test_in_process_launches_once_with_live_output(bench, capfd):
    bench.cases(doubling("double"))
    bench.code("""
        import threading
        def double(x): print("live", threading.current_thread().name); return 2 * x
    """)
    bench.exec(in_process=True)
    assert capfd.readouterr().out == "live MainThread\n"


def test_the_supervisor_has_no_torch_and_the_worker_no_golden(bench):
    bench.cases(doubling("double"))
    bench.code("""
        import gc
        def double(x):
            assert "h5py" not in sys.modules
            assert not any(fd.resolve().suffix == ".h5" for fd in pathlib.Path("/proc/self/fd").iterdir())
            assert not any(type(item).__name__ in ("GoldenCase", "Output") for item in gc.get_objects())
            return 2 * x
    """)
    script = bench.folder / "no_main_guard.py"
    script.write_text(
        "import sys, pipeline\n"
        "pipeline.exec('golden.h5', 'outputs.h5', backend='cpu', kernels='kernels.py')\n"
        "assert 'torch' not in sys.modules\n"
    )
    subprocess.run([sys.executable, script], cwd=bench.folder, check=True)
    assert bench.statuses() == {"double": "pass"}


def test_ctrl_c_ends_a_hung_kernel_and_blames_no_case(bench):
    bench.cases(doubling("first", "double", params={"hang": False}), doubling("double", params={"hang": True}))
    bench.code("""
        def double(x, hang):
            if hang and not (HERE / "pid").exists():
                (HERE / "pid").write_text(str(os.getpid()))
                time.sleep(600)
            return 2 * x
    """)
    pid, words = bench.folder / "pid", "-m pipeline exec golden.h5 -o outputs.h5 --backend cpu --kernels kernels.py"
    with subprocess.Popen(
        [sys.executable, *words.split()],
        cwd=bench.folder,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as command:
        wait_until(lambda: pid.exists() and pid.read_text())
        command.send_signal(signal.SIGINT)
        assert command.wait(120) == 130
    assert not is_running(int(pid.read_text()))
    assert not bench.outputs.exists()
    assert bench.exec(resume=True).resumed == 1
    assert set(bench.statuses().values()) == {"pass"}
