from zipfile import ZipFile

import pytest

import pipeline
from pipeline import GoldenError, Selection
from pipeline.api import doctor_trials

# Of the built-in operators, the stand-in computes only these.
COMPUTED = ("cgemv_batched", "fft_c2c", "cast_matmul", "grouped_matmul_add", "lightning_indexer")


def test_doctor_tries_the_verdicts_on_the_npu_and_writes_one_file(npu, golden_cli, monkeypatch, tmp_path):
    monkeypatch.setenv("STAND_IN_SOC", "Ascend950DT_9591")
    monkeypatch.setenv("ASCEND_TOKEN", "a secret")
    monkeypatch.chdir(tmp_path)
    result = golden_cli("doctor", *(f"-k{name}" for name in (*COMPUTED, *doctor_trials.EXPECTED)))
    assert "hold here: 10 of 10" in result.output
    assert result.exit_code == 0
    [report] = tmp_path.glob("golden-doctor-*.zip")
    assert report.name in result.output
    with ZipFile(report) as archive:
        assert {"golden.h5", "outputs.h5", "report.json"} <= set(archive.namelist())
        assert b"Ascend950DT_9591" in archive.read("doctor.txt")
        assert not any(b"a secret" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("variables", "exit_code", "advice"),
    [
        ({"STAND_IN_NO_ASDSIP": "1"}, 1, "source asdsip's set_env.sh"),
        ({"ASCEND_HOME_PATH": "", "LD_LIBRARY_PATH": ""}, 2, "source CANN's set_env.sh"),
        ({"STAND_IN_CARDS": "0"}, 2, "npu-smi info"),
    ],
)
def test_doctor_says_what_to_do(npu, golden_cli, monkeypatch, tmp_path, variables, exit_code, advice):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    result = golden_cli("doctor", "-k", "fft_c2c", "-o", tmp_path / "report.zip")
    assert result.exit_code == exit_code
    assert advice in ZipFile(tmp_path / "report.zip").read("doctor.txt").decode()


def test_doctor_is_not_content_if_a_wrong_kernel_passes(monkeypatch):
    compare = pipeline.compare
    monkeypatch.setattr(pipeline, "compare", lambda *files, **options: compare(*files, rtol=0.1, atol=0.2, **options))
    checkup = pipeline.doctor(backend="cpu", select=Selection(patterns=["returned", "two_percent_off"]))
    assert [trial.holds for trial in checkup.trials] == [True, False]
    assert not checkup.healthy


def test_doctor_replaces_no_other_file(tmp_path):
    (tmp_path / "notes.zip").write_text("mine")
    with pytest.raises(GoldenError, match="exists"):
        pipeline.doctor(output=tmp_path / "notes.zip")
