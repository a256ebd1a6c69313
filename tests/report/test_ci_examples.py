"""The examples' shell steps, each job in a folder of its own, with a stand-in for CANN."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import pipeline
from tests.stages.execute.cann import host as cann

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "scripts" / "ci"
SOCS = {"a2": "Ascend910B3", "950": "Ascend950PR_9599"}
SUITE = """
defaults: {op: grouped_matmul_add, params: {m: 8, n: 16, group_sizes: [9, 20]}}
cases:
  - {id: everywhere}
  - {id: only_950, products: [950]}
"""


class Runners:
    """What the two CI systems have in common: fresh checkouts, variables and a shell."""

    def __init__(self, folder, variables):
        self.folder = folder
        self.variables = variables | {"NPU_GOLDEN": "npu_golden.whl"}
        self.variables |= dict.fromkeys(("CANN_ENV", "SIP_ENV"), str(cann.set_env(folder)))

    def checkout(self, job):
        suite = self.folder / job / self.variables["SUITE"]
        suite.parent.mkdir(parents=True)
        suite.write_text(SUITE)
        return self.folder / job

    def run(self, script, where, chip, **variables):
        host = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        host |= {"CHIP": chip, "STAND_IN_SOC": SOCS[chip]} if chip else {}
        already_installed = 'pip() { [ "$1 ${*: -1}" = "install npu_golden.whl" ]; }\n'
        command = ["bash", "-eo", "pipefail", "-c", already_installed + script]
        return not subprocess.run(command, cwd=where, env=os.environ | self.variables | host | variables).returncode


def github(folder, chips):
    workflow = yaml.safe_load((EXAMPLES / "github.yml").read_text())
    runners, artifacts = Runners(folder, workflow["env"]), folder / "artifacts"
    assert workflow["jobs"]["exec"]["strategy"]["matrix"]["chip"] == list(SOCS)
    for name, chip in [("gen", ""), *(("exec", chip) for chip in chips), ("compare", "")]:
        where, green = runners.checkout(name + chip), True
        for step in yaml.safe_load(json.dumps(workflow["jobs"][name]["steps"]).replace("${{ matrix.chip }}", chip)):
            if not {None: green, "${{ failure() }}": not green, "${{ !cancelled() }}": True}[step.get("if")]:
                continue
            given = step.get("with", {})
            if "run" in step:
                green &= runners.run(step["run"], where, chip, GITHUB_SHA="abc", GITHUB_STEP_SUMMARY="summary")
            elif "upload" in step["uses"]:
                copy(where, given["path"], artifacts / given["name"])
            elif "download" in step["uses"]:
                for artifact in artifacts.glob(given.get("name") or given["pattern"]):
                    copy(artifact, "*", where)
    assert (where / "summary").read_text() == (artifacts / "report/report/summary.md").read_text()
    return green, artifacts / "report/report"


def gitlab(folder, chips):
    config = yaml.safe_load((EXAMPLES / "gitlab.yml").read_text())
    runners, artifacts = Runners(folder, config["variables"]), folder / "artifacts"
    assert config["exec"]["parallel"]["matrix"] == [{"CHIP": list(SOCS)}]
    for name, chip in [("gen", ""), *(("exec", chip) for chip in chips), ("compare", "")]:
        job, where = config[name], runners.checkout(name + chip)
        copy(artifacts, "*", where)
        green = runners.run(
            "\n".join(config["default"]["before_script"] + job["script"]), where, chip, CI_COMMIT_SHA="abc"
        )
        assert runners.run("\n".join(job.get("after_script", [])), where, chip)
        for path in job["artifacts"]["paths"]:
            copy(where, path.replace("$CHIP", chip), artifacts)
    assert (where / job["artifacts"]["reports"]["junit"]).exists()
    return green, artifacts / "report"


def copy(source, pattern, target):
    target.mkdir(parents=True, exist_ok=True)
    for path in source.glob(pattern):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, target / path.name)


@pytest.mark.parametrize("system", [github, gitlab])
def test_a_pipeline_with_both_chips_is_green(tmp_path, system):
    green, report = system(tmp_path, ["a2", "950"])
    assert green
    assert json.loads((report / "report.json").read_text())["summary"] == {"pass": 3, "skipped": 1}
    assert not (report / "failed").exists()


@pytest.mark.parametrize("system", [github, gitlab])
def test_a_lost_runner_makes_it_red_and_the_cases_are_kept(tmp_path, system):
    green, report = system(tmp_path, ["a2"])
    assert not green
    assert re.search(r"<error [^>]*expected chip 950", (report / "junit.xml").read_text())
    kept = pipeline.compare(report / "failed/golden.h5", report / "failed/outputs.h5")
    assert kept.summary == {"pass": 1, "skipped": 1}


def test_actionlint_accepts_the_workflow(tool, tmp_path):
    config = tmp_path / "actionlint.yaml"
    config.write_text(yaml.safe_dump({"self-hosted-runner": {"labels": [f"ascend-{chip}" for chip in SOCS]}}))
    subprocess.run([tool("actionlint"), "-config-file", config, EXAMPLES / "github.yml"], check=True)


def test_the_examples_suit_runners_that_keep_state_or_are_offline():
    workflow, config = (yaml.safe_load((EXAMPLES / name).read_text()) for name in ("github.yml", "gitlab.yml"))
    reinstall = 'pip install --force-reinstall --no-deps "$NPU_GOLDEN"'
    assert any(reinstall in step.get("run", "") for step in workflow["jobs"]["exec"]["steps"])
    assert reinstall in config["exec"]["script"]
    for job in workflow["jobs"].values():
        assert job["steps"][0]["uses"].startswith("actions/checkout@")  # NPU_GOLDEN may be a path in the repository
        assert all(step.get("with", {}).get("retention-days", 90) > 2 for step in job["steps"])
    assert {config[job]["artifacts"]["expire_in"] for job in ("gen", "exec")} == {"7 days"}
