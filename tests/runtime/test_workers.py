import ctypes
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from pipeline.runtime.workers import LOG_BYTES, Worker, WorkerFailure, standing_by
from tests.stages.execute.processes import is_running, wait_until


@pytest.fixture
def worker():
    with Worker({"GREETING": "hello"}, watch=re.compile(rb"needle \w+")) as worker:
        yield worker


def test_one_process_serves_many_calls_with_our_environment(worker):
    assert worker.call(os.getpid, timeout=None) == worker.call(os.getpid, timeout=60) != os.getpid()
    assert worker.call(os.getenv, "GREETING", timeout=60) == "hello"


@pytest.mark.parametrize("size", [0, 5, 3_000_000])
def test_arrays_cross_both_ways_and_stay_writable(worker, size):
    array = np.arange(size, dtype=np.float32)
    negated = worker.call(np.negative, array, timeout=60)
    np.testing.assert_array_equal(negated, -array)
    assert negated.flags.writeable


def test_output_is_captured_per_call_at_descriptor_level(worker):
    worker.call(exec, "import os, ctypes; print('a'); os.write(2, b'b'); ctypes.CDLL(None).puts(b'c')", timeout=60)
    assert worker.log == "a\nbc\n"
    worker.call(os.getpid, timeout=60)
    assert worker.log == ""


def talk(count, done):
    for number in range(count):
        print("needle here" if number == 3 else "x" * number, end="")
        yield number
    print("last words")
    done.touch()
    os._exit(1)


def test_a_generator_runs_ahead_but_each_item_comes_with_its_own_output(worker, tmp_path):
    worker.send(talk, 6, tmp_path / "done", timeout=60)
    wait_until((tmp_path / "done").exists)
    for number in range(6):
        assert worker.receive(60) == number
        assert (worker.log, worker.noticed) == (("needle here",) * 2 if number == 3 else ("x" * number, ""))
    with pytest.raises(WorkerFailure, match="status 1") as caught:
        worker.receive(60)
    assert caught.value.log == "last words\n"


def test_a_flood_keeps_only_its_tail_but_is_watched_whole(worker):
    worker.call(print, "needle found " + "x" * 3_000_000 + "end", timeout=60)
    assert len(worker.log) == LOG_BYTES
    assert worker.log.endswith("end\n")
    assert worker.noticed == "needle found"


def test_an_exception_is_one_line_and_keeps_the_process(worker):
    pid = worker.call(os.getpid, timeout=60)
    with pytest.raises(WorkerFailure, match=r"^ValueError: two lines$") as caught:
        worker.call(exec, r"raise ValueError('two\nlines')", timeout=60)
    assert "Traceback" in caught.value.log
    assert worker.call(os.getpid, timeout=60) == pid


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (ctypes.string_at, 1, "SIGSEGV"),
        (signal.raise_signal, signal.SIGKILL, "out of memory"),
        (os._exit, 0, "exited with status 0"),
        (exec, "import os, time; os._exit(3) if os.fork() else time.sleep(600)", "exited with status 3"),
        (exec, "import ctypes; ctypes.PyDLL(None).sleep(600)", "timed out after 1 s"),
        (exec, "while True: print('noise')", "timed out after 1 s"),
    ],
)
def test_a_crash_or_hang_is_named_and_the_next_call_starts_afresh(worker, function, argument, cause):
    pid = worker.call(os.getpid, timeout=60)
    with pytest.raises(WorkerFailure, match=cause):
        worker.call(function, argument, timeout=1 if "timed" in cause else 60)
    assert not is_running(pid)
    assert worker.call(os.getpid, timeout=60) != pid


def test_a_killed_worker_takes_no_more_calls(worker):
    worker.kill()
    with pytest.raises(WorkerFailure, match="SIGKILL"):
        worker.call(os.getpid, timeout=60)


def test_kill_9_of_the_parent_ends_a_worker_that_holds_the_gil_and_its_children(tmp_path):
    pids = tmp_path / "pids"
    hang = (
        "import ctypes, os, pathlib, subprocess; child = subprocess.Popen(['sleep', '600']);"
        f"pathlib.Path({str(pids)!r}).write_text(f'{{os.getpid()}} {{child.pid}}'); ctypes.PyDLL(None).sleep(600)"
    )
    script = tmp_path / "no_main_guard.py"
    script.write_text(f"from pipeline.runtime.workers import Worker\nWorker().call(exec, {hang!r}, timeout=None)")
    with subprocess.Popen([sys.executable, script]) as parent:
        wait_until(lambda: pids.exists() and pids.read_text())
        parent.kill()
    wait_until(lambda: not any(is_running(int(pid)) for pid in pids.read_text().split()))


def test_a_forked_copy_does_not_answer_the_next_call(worker):
    assert worker.call(os.fork, timeout=60) > 0
    assert [worker.call(abs, -number, timeout=60) for number in (1, 2, 3)] == [1, 2, 3]


def test_a_process_started_ahead_serves_only_the_first_worker_with_its_environment(monkeypatch):
    def has_head_start(env):
        with Worker(env) as worker:
            return worker.call(eval, "'wave' in __import__('sys').modules", timeout=60)

    with standing_by({"A": "1"}, ["wave"]):
        assert not has_head_start({"A": "2"})
        with monkeypatch.context() as patch:
            patch.setenv("B", "set by a plugin")
            assert not has_head_start({"A": "1"})
        assert [has_head_start({"A": "1"}) for _ in range(2)] == [True, False]
    with standing_by({}, ["wave", "no_such_module"]):
        assert not has_head_start({})
