"""Two real Ray nodes on loopback, of which one is killed in the middle of `gen` and again in the middle of `exec`.

Run by test_ray.py in namespaces of its own, with a scratch folder as the working directory and HOME.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

import pipeline

ADDRESS = "127.0.0.1:6379"
SIGNALS = Path("signals").resolve()

# The first call on the doomed node says so and waits, so that the kill is sure to cut a case short.
STALL = f"""
import os, pathlib, time

def stall():
    if os.environ["NODE"] == "doomed":
        pathlib.Path({str(SIGNALS)!r}, "busy").touch()
        time.sleep(600)
    while not pathlib.Path({str(SIGNALS)!r}, "killed").exists():
        time.sleep(0.05)
"""
PLUGIN = """
from pipeline.ops import Input, Operator
from stall import stall

class Double(Operator):
    name = "double"
    size: int

    def inputs(self):
        return {"x": Input((self.size,), "float32")}

    def reference(self, x):
        stall()
        return 2 * x
"""
KERNELS = """
import torch
from helpers.adding import add
from stall import stall

def double(x):
    stall()
    return add(x, x)

def fft_c2c(x):
    return torch.fft.fft(x)
"""
SUITE = """
cases:
  - {id: fft, op: fft_c2c, params: {shape: [8, 60]}, sweep: {seed: [1, 2, 3, 4, 5, 6]}}
  - {id: file, op: fft_c2c, params: {shape: [2, 8]}, inputs: {x: {file: x.npy}}}
  - {id: double, op: double, params: {size: 9}, sweep: {seed: [1, 2, 3, 4]}}
"""


def start_node(name, *options):
    """A process tree that cannot see the user's folder, and that dies whole with its first process."""
    ray = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    options = [*options, '--resources={"NPU": 1}', "--object-store-memory=100000000"]
    script = 'mount -t tmpfs none user && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "-", *ray, *options]
    with Path(f"{name}.log").open("w") as log:
        node = subprocess.Popen(command, env=os.environ | {"NODE": name}, stdout=log, stderr=log)
    while "Ray runtime started" not in Path(f"{name}.log").read_text():
        assert node.poll() is None, Path(f"{name}.log").read_text()
        time.sleep(0.1)


def kill_doomed_node_when_busy():
    while not (SIGNALS / "busy").exists():
        time.sleep(0.05)
    for process in Path("/proc").glob("[0-9]*"):
        try:
            # Ray's workers overwrite their environment with a title, but die with the node's own processes.
            if b"NODE=doomed\0" in (process / "environ").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
        except OSError:
            continue
    (SIGNALS / "killed").touch()


def losing_a_node(job):
    for name in ("busy", "killed"):
        (SIGNALS / name).unlink(missing_ok=True)
    start_node("doomed", f"--address={ADDRESS}")
    threading.Thread(target=kill_doomed_node_when_busy, daemon=True).start()
    return job()


def main():
    SIGNALS.mkdir()
    (user := Path("user")).mkdir()
    for name, text in {"stall.py": STALL, "plugin.py": PLUGIN, "kernels.py": KERNELS, "suite.yaml": SUITE}.items():
        (user / name).write_text(text)
    (user / "helpers").mkdir()
    Path("elsewhere.py").write_text("from operator import add")
    (user / "helpers" / "adding.py").symlink_to(Path("elsewhere.py").resolve())
    np.save(user / "x.npy", np.arange(16, dtype=np.complex64).reshape(2, 8))
    start_node("head", "--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats")

    options = {"plugins": user / "plugin.py", "ray": ADDRESS}
    losing_a_node(lambda: pipeline.gen(user / "suite.yaml", "cluster.h5", **options))
    pipeline.gen(user / "suite.yaml", "local.h5", plugins=user / "plugin.py")
    kernels = {"backend": "cpu", "kernels": user / "kernels.py"}
    executed = losing_a_node(lambda: pipeline.exec("cluster.h5", "outputs.h5", **kernels, **options))
    print(*executed.problems)


if __name__ == "__main__":
    main()
