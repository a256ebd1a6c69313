import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import pipeline
from pipeline.store import GOLDEN, Reader

# Only loopback, so that nothing of Ray's reaches a network, and every process ends with the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "-"]


@pytest.fixture
def home():
    """Short, since Ray puts sockets under it."""
    with tempfile.TemporaryDirectory() as folder:
        # Told where it runs, Ray does not ask cloud providers' metadata services.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        yield Path(folder)


def test_no_case_is_lost_with_a_node(home):
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode and not os.environ.get("CI"):
        pytest.skip("needs user namespaces and iproute2")
    environment = os.environ | {"HOME": str(home), "RAY_TMPDIR": str(home), "NODE": "driver"}
    environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_health_check_period_ms": "1000"}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    scenario = [*ISOLATED, sys.executable, Path(__file__).with_name("scenario.py")]
    done = subprocess.run(scenario, cwd=home, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "went away" in done.stdout

    with Reader(home / "cluster.h5", GOLDEN) as cluster, Reader(home / "local.h5", GOLDEN) as local:
        assert len(local.cases) == 11
        assert [case.inputs_digest() for case in cluster.cases.values()] == [
            case.inputs_digest() for case in local.cases.values()
        ]
    for golden in ("cluster.h5", "local.h5"):
        assert pipeline.compare(home / golden, home / "outputs.h5", allow_backends="cpu").summary == {"pass": 11}


def test_a_wrong_address_is_refused_at_once(golden_cli, tmp_path):
    (suite := tmp_path / "s.yaml").write_text("cases: [{id: a, op: fft_c2c, params: {shape: [1, 4]}}]")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "no-port"):
            result = golden_cli("gen", suite, "-o", tmp_path / "g.h5", "--ray", address)
            assert result.exit_code == 2
            assert f"cannot join the Ray cluster at {address}" in result.output
