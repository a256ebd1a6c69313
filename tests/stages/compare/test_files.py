"""`compare` on files: statuses, what green means, and files that cannot be trusted."""

import json
import random
import subprocess
import sys

import h5py
import numpy as np
import pytest
from msgspec import structs

import pipeline
from pipeline.core.params import Params
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from tests.core.build import case, outcome, output, write_golden, write_outputs

VALUES = np.arange(1.0, 25).reshape(4, 6)
A, B = (case(output(VALUES, slack=1e-5), id=name) for name in "ab")
SKIPPED = outcome(B, status="skipped", reason="not on this chip", results=[])


@pytest.fixture
def pair(tmp_path):
    return write_golden(tmp_path / "g.h5", [A, B]), write_outputs(tmp_path / "o.h5", [outcome(A), outcome(B)])


def compared(tmp_path, cases, *files, **options):
    """Each of `files` is outcomes, or outcomes and how to write them."""
    files = [file if isinstance(file, tuple) else (file, {}) for file in files]
    paths = [write_outputs(tmp_path / f"o{i}.h5", outcomes, **how) for i, (outcomes, how) in enumerate(files)]
    return pipeline.compare(write_golden(tmp_path / "g.h5", cases), paths, **options)


def statuses(comparison):
    return [result.status.value for result in comparison.cases]


ZERO = case(output(VALUES * 0), id="a")
IN_PLACE = case(output(VALUES, overwrites="x"), id="a", inputs={"x": Tensor.from_values(VALUES, "float32")})


@pytest.mark.parametrize(
    ("golden", "ran", "status"),
    [
        (A, outcome(A), "pass"),
        (A, outcome(A, VALUES + 1), "fail"),
        (A, outcome(A, VALUES, VALUES + 1e-6), "pass"),
        (A, outcome(A, VALUES, VALUES + 1e-6, VALUES * 0), "fail"),
        (A, outcome(A, violations=("x was changed",)), "fail"),
        (A, outcome(A, results=[{}]), "fail"),
        (A, outcome(A, results=[]), "error"),
        (A, outcome(A, status="error", reason="SIGSEGV", results=[]), "error"),
        (structs.replace(A, error="raised"), outcome(A), "error"),
        (A, outcome(B), "missing"),
        (structs.replace(A, params=Params({"n": 2})), outcome(A), "stale"),
        (structs.replace(A, inputs={"x": Tensor.from_values([1, 3], "float16")}), outcome(A), "stale"),
        (structs.replace(A, tags=("new",), products=("950",)), outcome(A), "pass"),
        (case(output(VALUES, tolerance=Tolerance("mixed-a")), id="a"), outcome(A), "pass"),
        (ZERO, outcome(ZERO), "inconclusive"),
        (ZERO, outcome(ZERO, VALUES), "fail"),
        (structs.replace(ZERO, allow_trivial=True), outcome(ZERO), "pass"),
        (IN_PLACE, outcome(IN_PLACE), "inconclusive"),
        (structs.replace(A, compare_hook=True), outcome(A), "error"),
    ],
)
def test_statuses(tmp_path, golden, ran, status):
    comparison = compared(tmp_path, [golden], [ran])
    assert statuses(comparison) == [status]
    assert comparison.passed == (status == "pass")


def test_a_tolerance_that_would_pass_zeros_is_inconclusive(tmp_path):
    comparison = compared(tmp_path, [A], [outcome(A)], rtol=0, atol=100)
    assert statuses(comparison) == ["inconclusive"]
    assert "overrides" in comparison.notes[0]


def test_a_pass_on_one_chip_hides_no_lost_shard_on_another(tmp_path):
    comparison = compared(tmp_path, [A, B], [outcome(A), outcome(B)], ([outcome(A)], {"chip": "950", "shard": (1, 2)}))
    assert statuses(comparison) == ["pass", "pass", "pass", "missing"]
    assert comparison.problems == ["the outputs from 950 lack shard 2/2"]


def test_shards_of_one_chip_add_up(tmp_path):
    assert compared(tmp_path, [A, B], ([outcome(A)], {"shard": (1, 2)}), ([outcome(B)], {"shard": (2, 2)})).passed


@pytest.mark.parametrize("order", [1, -1])
def test_a_second_run_does_not_hide_a_failure(tmp_path, order):
    assert statuses(compared(tmp_path, [A], *[[outcome(A)], [outcome(A, -VALUES)]][::order])) == ["fail"]


def test_a_case_must_run_somewhere(tmp_path):
    assert not compared(tmp_path, [B], [SKIPPED]).passed
    assert compared(tmp_path, [B], [SKIPPED], allow_skipped=True).passed
    assert compared(tmp_path, [B], [SKIPPED], ([outcome(B)], {"chip": "950"})).passed


def test_expected_chips(pair):
    assert pipeline.compare(*pair, expect_chips="A2").passed
    assert statuses(pipeline.compare(*pair, expect_chips="a2,950")) == ["pass", "missing"] * 2


def test_other_backends_and_labels_are_refused(tmp_path):
    file = [outcome(A)], {"backend": "cpu", "chip": "cpu", "labels": {"commit": "old"}}
    with pytest.raises(pipeline.GoldenError, match="--allow-backend cpu"):
        compared(tmp_path, [A], file, allow_backends=["cuda"])
    with pytest.raises(pipeline.GoldenError, match="commit=old, but commit=new is required"):
        compared(tmp_path, [A], file, allow_backends="cpu", require_labels={"commit": "new"})
    assert "No NPU" in compared(tmp_path, [A], file, allow_backends="cpu", require_labels={"commit": "old"}).notes[0]


def test_a_baseline_must_be_another_run_of_the_same_inputs(tmp_path, pair):
    other = write_outputs(tmp_path / "b.h5", [outcome(A), structs.replace(outcome(B), inputs_digest="0")], chip="cpu")
    assert statuses(pipeline.compare(*pair, standard="l1", baseline=other)) == ["pass", "error"]
    for baseline, message in ((None, "needs --baseline"), (pair[1], "its own baseline")):
        with pytest.raises(pipeline.GoldenError, match=message):
            pipeline.compare(*pair, standard="l1", baseline=baseline)


@pytest.mark.parametrize("name", ["plain", "-k", "a b'; touch pwned #", "$(touch pwned)\n\x1b[31m中", "../x*"])
def test_the_rerun_command_hands_the_id_over_as_text(tmp_path, name):
    golden = structs.replace(A, id=name)
    rerun = compared(tmp_path, [golden], [outcome(golden, -VALUES)]).cases[0].rerun
    script = f"golden() {{ printf '%s\\0' \"$@\"; }}; {rerun}"
    words = subprocess.run(["bash", "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout.split("\0")
    assert words[:3] == ["exec", str(tmp_path / "g.h5"), "-o"]
    assert words[3].startswith("rerun-") and "/" not in words[3]
    assert words[4:7] == ["-k", name, "compare"]
    assert not (tmp_path / "pwned").exists()


def replace_dataset(file, make):
    del file["cases/a/actual/y"]
    make(file["cases/a/actual"])


def virtual(group):
    layout = h5py.VirtualLayout((4, 6), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "y", (4, 6))
    group.create_virtual_dataset("y", layout)


DATA = VALUES.astype("f4")
EDITS = {
    "newer than this release": lambda file: file.attrs.__setitem__("format_version", 99),
    "not one of npu-golden's": lambda file: file.attrs.__delitem__("kind"),
    "fixed-length string": lambda file: file.attrs.__setitem__("provenance", "variable"),
    "cases does not match its digest": lambda file: file.attrs.__setitem__("plan", np.bytes_('{"cases":[]}')),
    "y does not match its digest": lambda file: file["cases/a/actual/y"].__setitem__(0, 0),
    "is damaged": lambda file: file.__delitem__("cases/b"),
}
REPLACEMENTS = [
    ("is a link", lambda group: group.__setitem__("y", h5py.ExternalLink("other.h5", "y"))),
    ("is a link", lambda group: group.__setitem__("y", h5py.SoftLink("/cases/b/actual/y"))),
    ("external storage", lambda group: group.create_dataset("y", (4, 6), "f4", external=[("raw.bin", 0, 96)])),
    ("external storage", virtual),
    ("only shuffle and gzip", lambda group: group.create_dataset("y", data=DATA, compression="lzf")),
    ("type and shape", lambda group: group.create_dataset("y", data=DATA.reshape(6, 4))),
    ("type and shape", lambda group: group.create_dataset("y", (4, 6), h5py.string_dtype())),
]


def assert_refused(result, message):
    assert result.exit_code == 2
    [line] = result.output.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("message", "edit"),
    [*EDITS.items(), *((text, lambda file, make=make: replace_dataset(file, make)) for text, make in REPLACEMENTS)],
)
def test_edited_files_are_refused(golden_cli, pair, message, edit):
    with h5py.File(pair[1], "r+") as file:
        edit(file)
    assert_refused(golden_cli("compare", *pair), message)


def test_a_repacked_file_is_read(pair):
    with h5py.File(pair[1], "r+") as file:
        replace_dataset(file, lambda group: group.create_dataset("y", data=DATA, chunks=(3, 2), compression="gzip"))
    assert pipeline.compare(*pair).passed


def test_wrong_files_are_refused_and_reports_turn_red(golden_cli, pair, tmp_path):
    golden, outputs = pair
    assert golden_cli("compare", golden, outputs, "--json", tmp_path / "r.json").exit_code == 0
    assert_refused(golden_cli("compare", outputs, golden, "--json", tmp_path / "r.json"), "swapped")
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "fail"
    assert_refused(golden_cli("compare", golden, tmp_path / "r.json"), "not an HDF5 file")
    assert_refused(golden_cli("compare", golden, tmp_path / "none.h5"), "does not exist")
    outputs.write_bytes(outputs.read_bytes()[:-1])
    assert_refused(golden_cli("compare", golden, outputs), "truncated")


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("which", [0, 1])
def test_any_altered_byte_is_refused_or_changes_nothing(tmp_path, which, compress):
    wide = case(output(np.resize(VALUES, 1100), slack=1e-5))
    pair = (
        write_golden(tmp_path / "g.h5", [A, wide], compress=compress),
        write_outputs(tmp_path / "o.h5", [outcome(A), outcome(wide)], compress=compress),
    )
    report, whole, rng, refused = repr(pipeline.compare(*pair)), pair[which].read_bytes(), random.Random(which), 0
    for at in rng.sample(range(len(whole)), 250):
        pair[which].write_bytes(whole[:at] + bytes([whole[at] ^ rng.randrange(1, 256)]) + whole[at + 1 :])
        try:
            assert repr(pipeline.compare(*pair)) == report
        except pipeline.GoldenError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 50


def test_compare_loads_no_operator_and_no_slow_library(pair):
    code = "import sys, pipeline; assert pipeline.compare(*sys.argv[1:]).passed; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, *pair], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "ml_dtypes", "yaml", "jinja2", "pipeline.ops", "pipeline.sources"} & set(loaded.split())


def test_the_rerun_command_launches_as_the_run_did(tmp_path):
    def rerun(launches, **how):
        return compared(tmp_path, [A], ([outcome(A, -VALUES, launches=launches)], how)).cases[0].rerun

    assert "--ignore-limits --repeat 50 " in rerun(51, ignore_limits=True)
    assert "--" not in rerun(2)
