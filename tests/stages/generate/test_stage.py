import shutil
import threading
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_info

import pipeline
from pipeline import GoldenError, Selection
from pipeline.cli import main
from pipeline.core.selection import ids_digest
from pipeline.core.tolerance import Tolerance
from pipeline.stages.generate import batches, local, resources

THREE = {"a": {}, "b": {"params": {"shape": [3, 5]}}, "c": {"tags": ["t"]}}
ZEROS = {"inputs": {"x": {"dist": "constant", "value": 0}}}
MEDIUM = {f"m{i}": {"params": {"shape": [64, 1024 + i]}} for i in range(6)}


def golden_gen(project, *options):
    return CliRunner().invoke(main, ["gen", str(project.suite), "-o", str(project.golden), *options])


def test_the_file_holds_what_the_suite_says(project):
    keys = {"description": "文", "tags": ["t"], "products": ["a3"], "seed": 4, "overflow": "saturate"}
    result = project.gen({"z": keys | {"tolerance": {"y": "vendor"}}, "a": {}})
    z, a = project.read().values()
    assert (z.description, z.tags, z.products, z.seed, z.overflow) == ("文", ("t",), ("a3",), 4, "saturate")
    assert (z.outputs["y"].tolerance, a.outputs["y"].tolerance) == (Tolerance("vendor"), Tolerance())
    assert (list(result.sizes), result.failed, result.trivial) == (["z", "a"], {}, ())


def test_inputs_do_not_depend_on_order_filters_or_scheduling(project, monkeypatch):
    cases = THREE | MEDIUM
    project.gen(cases)
    first = project.digests()
    assert len(set(first.values())) == len(cases)
    project.gen(dict(reversed(cases.items())), reuse=False, memory=1e-6)
    assert project.digests() == first
    monkeypatch.setattr(local, "cores", lambda: 5)
    project.gen(select=Selection(patterns="m*"), reuse=False, force=True)
    assert project.digests() == {name: first[name] for name in MEDIUM}


def test_cases_side_by_side_get_one_blas_thread_and_a_small_budget_runs_them_alone(project, monkeypatch):
    compute, seen = batches.compute, set()

    def watched(case):
        alone = threading.current_thread() is threading.main_thread()
        seen.add(
            "alone" if alone else max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        )
        return compute(case)

    monkeypatch.setattr(batches, "compute", watched)
    project.gen(MEDIUM)
    assert seen == {1}
    seen.clear()
    project.gen(reuse=False, memory=0.001)
    assert seen == {"alone"}


def test_a_random_seed_is_printed_and_can_be_repeated(project):
    project.gen(THREE)
    stated = project.digests()
    seed = golden_gen(project, "--seed", "random").output.split()[-1]
    drawn = project.digests()
    assert not set(drawn.values()) & set(stated.values())
    assert golden_gen(project, "--seed", seed, "--no-reuse").exit_code == 0
    assert project.digests() == drawn


@pytest.mark.parametrize("seed", ["-1", "1.5", "rnd", "", str(2**63)])
def test_a_bad_seed_is_refused(project, seed):
    project.write(THREE)
    result = golden_gen(project, "--seed", seed)
    assert result.exit_code == 2
    assert "seed" in result.output


def test_trivial_cases_are_named_at_once(project):
    project.write({"zeros": ZEROS, "allowed": ZEROS | {"allow_trivial": True}, "fine": {}})
    result = golden_gen(project)
    assert result.exit_code == 0
    assert "inconclusive:\n  zeros\nGive" in result.output
    assert project.gen().trivial == ("zeros",)


def test_a_no_op_by_contract_is_not_trivial(project):
    empty = {"op": "grouped_matmul_add", "params": {"m": 2, "n": 2, "k": 4, "group_sizes": [0, 0]}}
    assert project.gen({"empty": empty}).trivial == ()
    assert project.read()["empty"].allow_trivial


def test_a_dry_run_lists_cases_and_writes_nothing(project):
    project.write(THREE | MEDIUM)
    result = CliRunner().invoke(main, ["gen", str(project.suite), "--dry-run"])
    assert [line.split()[-1] for line in result.output.splitlines()[:-1]] == [*THREE, *MEDIUM]
    assert list(project.folder.iterdir()) == [project.suite]
    assert project.gen(dry_run=True).sizes["m0"] == pytest.approx(project.gen().sizes["m0"], rel=0.1)


@pytest.mark.parametrize("narrowed", [{"select": Selection(tags="t")}, {"shard": (1, 3)}])
def test_a_narrowed_run_drops_no_case_unless_forced(project, narrowed):
    project.gen(THREE)
    with pytest.raises(GoldenError, match="--force"):
        project.gen(**narrowed)
    assert len(project.read()) == 3
    project.gen(**narrowed, force=True)
    assert len(project.read()) == 1


def test_shards_share_out_the_cases(project):
    project.gen(THREE)
    whole, joined = project.digests(), []
    for number in range(1, 5):
        project.gen(shard=(number, 4), force=True, reuse=False)
        joined += project.digests().items()
        assert (project.header.plan.shard, project.header.plan.whole) == ((number, 4), ids_digest(list(THREE)))
    assert sorted(joined) == sorted(whole.items())


def test_compression_changes_only_the_size(project):
    project.gen({"ones": {"params": {"shape": [64, 1024]}, "inputs": {"x": {"dist": "constant", "value": 1}}}})
    size, digests = project.golden.stat().st_size, project.digests()
    project.gen(compress=True)
    assert project.golden.stat().st_size < size / 10
    assert project.digests() == digests


def test_suites_are_all_checked_and_share_no_id(project):
    project.write(THREE)
    other = shutil.copy(project.suite, project.folder / "other.json")
    with pytest.raises(GoldenError, match=r"other.json:1: case 'a': id: already used at .*suite.json:1"):
        pipeline.gen([project.suite, other], project.golden)
    project.write({"a": {"op": "fft"}})
    with pytest.raises(GoldenError, match=r"unknown operator .*\ncannot read .*none.yaml"):
        pipeline.gen([project.suite, project.folder / "none.yaml"], project.golden)
    assert not project.golden.exists()


def test_an_input_is_never_written_over(project):
    project.write(THREE)
    with pytest.raises(GoldenError, match="also an input"):
        pipeline.gen(project.suite, project.suite)


def test_too_little_disk_or_memory_is_refused_and_the_old_file_kept(project, monkeypatch):
    project.gen(THREE)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
        with pytest.raises(GoldenError, match=r"needs about .* MB, and the disk has 1 MB free"):
            project.gen(MEDIUM)
    limit = project.folder / "memory.max"
    limit.write_text("1000000\n")
    monkeypatch.setattr(resources, "_CGROUP_LIMITS", [limit])
    with pytest.raises(GoldenError, match=r"case 'm0' needs at least .* of memory, and this machine has 1 MB"):
        project.gen(MEDIUM)
    assert list(project.read()) == list(THREE)
    assert not project.golden.with_suffix(".h5.partial").exists()


@pytest.mark.parametrize("memory", [0, -1, float("nan"), float("inf")])
def test_a_senseless_memory_budget_is_refused(project, memory):
    with pytest.raises(GoldenError, match="memory budget must be a positive number"):
        project.gen(THREE, memory=memory)
