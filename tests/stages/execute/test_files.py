"""Nothing is lost, and nothing old passes for new."""

import math
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import xxhash

import pipeline
from pipeline import GoldenError, Selection
from pipeline.stages.execute.resume import changes, finished
from pipeline.store import OUTPUTS, Writer
from tests.stages.execute.goldens import case, doubling
from tests.stages.execute.processes import is_running, wait_until

COUNTING = """
    def double(x, number):
        with (HERE / "calls").open("a") as calls:
            calls.write(f"{number} {os.getpid()}\\n")
        return 2 * x
"""


def numbered(count, **fields):
    return [doubling(f"case{number}", "double", params={"number": number}, **fields) for number in range(count)]


def calls(bench):
    path = bench.folder / "calls"
    return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def done(bench):
    bench.cases(*numbered(3))
    bench.code(COUNTING)
    bench.exec(in_process=True, labels={"commit": "1"})
    return bench


def interrupt(bench, **options):
    """A run that dies just before its file is whole."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "commit", lambda writer: signal.default_int_handler(signal.SIGINT, None))
        bench.exec(**options)


@pytest.fixture
def interrupted(bench):
    bench.cases(*numbered(3))
    bench.code(COUNTING)
    interrupt(bench, in_process=True, labels={"commit": "1"})
    return bench


@pytest.mark.parametrize("fault", ["no device", "no golden", "no kernels"])
def test_a_refused_run_moves_yesterdays_results_aside(done, fault):
    yesterday = done.outputs.read_bytes()
    if fault != "no device":
        (done.golden if fault == "no golden" else done.kernels).unlink()
    with pytest.raises(GoldenError, match="--backend cpu" if fault == "no device" else "does not exist"):
        done.exec("ascend" if fault == "no device" else "cpu", in_process=True)
    assert not done.outputs.exists()
    assert (done.folder / "outputs.h5.prev").read_bytes() == yesterday


def test_a_filtered_run_replaces_other_cases_only_with_force(done):
    for part in ({"select": Selection(patterns="case1")}, {"shard": (1, 2)}):
        with pytest.raises(GoldenError, match="--force"):
            done.exec(in_process=True, **part)
    assert set(done.statuses().values()) == {"pass"}
    done.exec(in_process=True, select=Selection(patterns="case1"), force=True)
    assert list(done.statuses().values()) == ["missing", "pass", "missing"]


def test_only_resume_reuses_results_and_only_of_an_interrupted_run(interrupted):
    options = {"in_process": True, "labels": {"commit": "1"}}
    assert interrupted.exec(resume=True, **options).resumed == 3
    assert len(calls(interrupted)) == 3
    assert interrupted.exec(resume=True, **options).resumed == 0
    interrupt(interrupted, **options)
    assert interrupted.exec(**options).resumed == 0
    assert len(calls(interrupted)) == 12


@pytest.mark.parametrize("change", ["label", "inputs", "kernels", "in-process", "version"])
def test_resume_refuses_to_mix_and_loses_nothing(interrupted, change, monkeypatch):
    bench = interrupted
    options = same = {"in_process": True, "labels": {"commit": "1"}, "resume": True}
    with monkeypatch.context() as patch:
        if change == "label":
            options = same | {"labels": {"commit": "2"}}
        elif change == "inputs":
            bench.cases(*numbered(3, size=11))
        elif change == "kernels":
            bench.code(COUNTING.replace("2 * x", "x + x"))
        elif change == "in-process":
            options = same | {"in_process": False}
        else:
            patch.setattr("torch.__version__", "9.9")
        with pytest.raises(GoldenError, match=f"cannot resume.*{change}"):
            bench.exec(**options)
    bench.cases(*numbered(3))
    bench.code(COUNTING)
    assert bench.exec(**same).resumed == 3


def test_a_result_is_not_todays_once_anything_changes_that_its_kernel_took_in_when_called(
    bench, monkeypatch, tmp_path_factory
):
    far = tmp_path_factory.mktemp("far")
    for name in ("module.py", "table"):
        (far / name).touch()
    for name in ("library", "dependency.so"):
        shutil.copy(xxhash._xxhash.__file__, far / name)
    monkeypatch.setenv("FAR", str(far))
    bench.cases(*(cases := [doubling("first", "double"), doubling("second", "double")]))
    bench.code("""
        import functools
        @functools.cache
        def prepare():
            far = os.environ["FAR"]
            sys.path.append(far)
            import module
            open(far + "/table").close()
            ctypes.CDLL(far + "/library")
            ctypes.CDLL("libdl.so.2").dlopen(f"{far}/dependency.so".encode(), 2)  # as one library loads another
        def double(x): prepare(); return 2 * x
    """)
    made = bench.exec().provenance
    with bench.read() as run:
        second = run.cases["second"]
    with monkeypatch.context() as switched:
        switched.setenv("LD_LIBRARY_PATH", "/another/build")
        assert "LD_LIBRARY_PATH" in changes(made)(made, second)
    for path in list(far.iterdir()):
        assert changes(made)(made, second) is None
        before = path.read_bytes()
        path.write_bytes(before + b"#")
        assert changes(made)(made, second) == f"{path} was not as it is now"
        if path.suffix:
            with pytest.raises(GoldenError, match=f"cannot resume.*{path.name}"):
                finished([run], cases, made)
        else:
            assert not finished([run], cases, made)
        path.write_bytes(before)
    assert len(finished([run], cases, made)) == 2
    monkeypatch.setenv("FAR", "elsewhere")
    assert not finished([run], cases, made)


def test_the_code_digest_depends_on_the_code_and_not_on_its_place_the_cases_or_the_options(bench):
    bench.cases(doubling("double"), doubling("late"))
    bench.code("def double(x): return 2 * x\ndef late(x): import sibling; return 2 * x")
    (bench.folder / "sibling.py").touch()
    first = bench.exec(select=Selection(patterns="late")).provenance.code_digest
    (bench.folder / "moved").mkdir()
    bench.kernels, _ = (
        Path(shutil.move(bench.folder / name, bench.folder / "moved")) for name in ("kernels.py", "sibling.py")
    )
    assert bench.exec(repeat=2).provenance.code_digest == first
    bench.kernels.with_name("sibling.py").write_text("EDITED = True")
    assert bench.exec().provenance.code_digest != first


def test_a_second_writer_of_one_path_is_refused(done):
    with Writer(done.outputs, OUTPUTS), pytest.raises(GoldenError, match="another command is writing"):
        done.exec(in_process=True)
    assert set(done.statuses().values()) == {"pass"}


def test_a_case_without_a_golden_is_not_launched(bench):
    bench.cases(case("broken", {}, {}, error="ZeroDivisionError"), *numbered(1))
    bench.code(COUNTING)
    run = bench.exec(in_process=True).cases["broken"]
    assert (run.status, run.reason) == ("error", "there is no golden: ZeroDivisionError")


def test_shards_cover_the_cases_once_and_compress(bench):
    bench.cases(*numbered(5, size=5000))
    bench.code(COUNTING)
    parts = [bench.folder / f"part{number}.h5" for number in (1, 2)]
    for number, part in enumerate(parts, 1):
        options = {"shard": (number, 2), "compress": True, "in_process": True}
        pipeline.exec(bench.golden, part, backend="cpu", kernels=bench.kernels, **options)
    assert sorted(number for number, _ in calls(bench)) == list(range(5))
    assert pipeline.compare(bench.golden, parts, allow_backends=["cpu"]).passed
    assert not pipeline.compare(bench.golden, parts[0], allow_backends=["cpu"]).passed


def test_an_empty_golden_shard_gives_the_outputs_shard_that_merge_needs(bench):
    parts = [bench.folder / f"part{number}.h5" for number in (1, 2)]
    for number, part in enumerate(parts, 1):
        bench.suite("cases: [{id: only, op: fft_c2c, params: {shape: [1, 4]}}]", shard=(number, 2), force=True)
        pipeline.exec(bench.golden, part, backend="cpu", in_process=True)
    assert pipeline.merge(parts, bench.outputs).cases == ("only",)


def test_the_cpu_backend_works_where_torch_npu_would_not_load(bench):
    entry = bench.folder / "broken_npu-1.dist-info"
    entry.mkdir()
    (entry / "METADATA").write_text("Name: broken-npu\nVersion: 1\n")
    (entry / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = without_libhccl:autoload\n")
    bench.suite("cases: [{id: only, op: fft_c2c, params: {shape: [1, 4]}}]")
    assert bench.exec().cases["only"].status == "ran"


@pytest.mark.parametrize(
    "words",
    [
        "--repeat 0",
        "--timeout 0",
        "--timeout nan",
        "--devices 0,0",
        "--devices x",
        "--in-process --repeat 2",
        "--ray auto --devices all",
    ],
)
def test_bad_options_exit_2(bench, golden_cli, words):
    bench.cases(*numbered(1))
    result = golden_cli("exec", bench.golden, "-o", bench.outputs, "--backend", "cpu", *words.split())
    assert result.exit_code == 2
    assert words.split()[0] in result.output


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_kill_9_at_random_times_then_resume_equals_one_run(bench, kills):
    """Some kills come while starting or copying finished cases, the rest among the launches and the final rename."""
    chance, count = random.Random(kills), 12 * kills
    bench.cases(*numbered(count, size=20_000))
    bench.code(COUNTING.replace("return", "time.sleep(0.003); return"))
    words = "-m pipeline exec golden.h5 -o outputs.h5 --backend cpu --kernels kernels.py --resume"
    for kill in range(1, kills + 1):
        with subprocess.Popen([sys.executable, *words.split()], cwd=bench.folder) as command:
            # No run but the last may finish, since the next would start afresh.
            target = count - 1 if kill == kills else chance.randrange(12 * kill - 12, 12 * kill)
            early = time.monotonic() + (chance.uniform(0, 1.5) if kill % 3 == 2 else math.inf)
            wait_until(
                lambda target=target, early=early: (
                    command.poll() is not None
                    or time.monotonic() > early
                    or max(calls(bench), default=(-1,))[0] >= target
                )
            )
            time.sleep(chance.uniform(0, 0.003))
            command.kill()
        assert command.returncode in (0, -9)
        wait_until(lambda: not any(is_running(pid) for _, pid in set(calls(bench))))
    if not bench.outputs.exists():
        bench.exec(resume=True)

    with bench.read() as outputs:
        digests = {name: [result["y"].data.digest for result in got.results] for name, got in outputs.cases.items()}
    assert digests == {each.id: [each.outputs["y"].expected.data.digest] for each in numbered(count, size=20_000)}
    assert set(bench.statuses().values()) == {"pass"}
    assert len(set(calls(bench))) <= count + 3 * kills  # at most three cases are on their way to the journal
