"""The twelve operators of language models, on the small cases of their suite."""

import inspect
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import pipeline
from pipeline.core.torch_tensors import from_torch, to_torch
from pipeline.ops import Constant
from pipeline.ops.registry import Registry
from pipeline.stages.compare.case import judge_case
from pipeline.stages.generate.golden import compute
from tests.ops.helpers import ROOT, expected, golden
from tests.ops.library.suite import LLM, SMALL


def passes(case, kernel_params=None, **changes):
    """Run the plain kernel, perhaps with other parameters or on inputs that a function has changed."""
    record = compute(case)
    assert record.error is None
    inputs = {name: tensor and to_torch(tensor) for name, tensor in record.inputs.items()}
    inputs |= {name: change(inputs[name]) for name, change in changes.items()}
    kernel = replace(case.operator, **kernel_params or {}).kernel
    results = kernel(**{name: inputs[name] for name in inspect.signature(kernel).parameters})
    actual = dict(zip(record.outputs, map(from_torch, results if type(results) is tuple else [results]), strict=True))
    return all(result.passed for result in judge_case(record, actual).values())


@pytest.mark.parametrize("case", SMALL)
def test_the_plain_kernel_passes(case):
    assert passes(SMALL[case])


def last_zeroed(x):
    return torch.cat([x[..., :-1], x[..., -1:] * 0], -1)


@pytest.mark.parametrize(
    ("case", "params", "changes"),
    [
        *((f"{norm}_quiet", {"eps": 3e-6}, {}) for norm in ("rms_norm", "add_rms_norm", "layer_norm")),
        ("rms_norm.dtype=bfloat16", {}, {"gamma": lambda gamma: gamma * 1.02}),
        ("add_rms_norm.dtype=bfloat16", {}, {"residual": last_zeroed}),
        ("layer_norm.dtype=bfloat16", {}, {"beta": lambda beta: beta.roll(1)}),
        ("swiglu.dtype=bfloat16", {}, {"x": lambda x: x.roll(301, 1)}),
        ("softmax_negative", {}, {"x": last_zeroed}),
        ("rotary.pairing=half.dtype=bfloat16", {"pairing": "interleave"}, {}),
        ("attention.dtype=bfloat16", {"causal": False}, {}),
        ("attention.dtype=bfloat16", {"scale": 48**-0.5}, {}),
        ("attention_cross", {"k_lens": (10, 130)}, {}),
        ("paged.dtype=bfloat16", {"k_lens": (16, 17, 132, 47, 32)}, {}),
        ("paged.dtype=bfloat16", {}, {"block_table": lambda table: table.sort().values}),
        ("dynamic_quant.smoothed=true.dtype=bfloat16", {}, {"smooth": lambda smooth: smooth * 1.01}),
        ("quant_matmul.dtype=bfloat16", {}, {"x": last_zeroed}),
        ("quant_matmul.dtype=float16", {}, {"x_scale": lambda scale: scale.bfloat16().float()}),
        ("grouped_matmul.group_list_type=0.dtype=bfloat16", {}, {"group_list": lambda ends: ends + (ends == 17)}),
        ("gating_grouped.group_score=top2.dtype=bfloat16", {"group_score": "max"}, {}),
        ("gating_grouped.group_score=max.dtype=bfloat16", {"kept_groups": 3}, {}),
        ("gating_grouped.group_score=max.dtype=bfloat16", {}, {"bias": torch.zeros_like}),
    ],
)
def test_a_wrong_kernel_fails(case, params, changes):
    assert not passes(SMALL[case], params, **changes)


def test_values_worked_by_hand():
    tables = {"x": [[[1, 2, 3, 4]]], "cos": np.zeros((1, 1, 4)), "sin": np.ones((1, 1, 4))}
    for pairing, turned in (("half", [-3, -4, 1, 2]), ("interleave", [-2, 1, -4, 3])):
        params = {"tokens": 1, "heads": 1, "head_dim": 4, "dtype": "float16", "pairing": pairing}
        assert expected(golden("rotary_embedding", params, given=tables)).ravel().tolist() == turned

    params = {"q_lens": [2], "k_lens": [3], "heads": 1, "kv_heads": 1, "head_dim": 1, "dtype": "float32"}
    even = golden("attention", params, given={"value": [[[3]], [[6]], [[12]]]}, query=Constant(0))
    assert expected(even).ravel() == pytest.approx([4.5, 7])

    rows = golden("dynamic_quant", {"rows": 2, "hidden": 2, "dtype": "float16"}, given={"x": [[-254, 20], [0, 0]]})
    assert expected(rows, "y").tolist() == [[-127, 10], [0, 0]] and expected(rows, "scale").tolist() == [2, 0]


@pytest.mark.parametrize("blocks", [1, 2, 5])
def test_no_block_of_a_paged_cache_lies_in_its_own_place(blocks):
    params = {"k_lens": [4 * blocks], "block_size": 4, "heads": 1, "kv_heads": 1, "head_dim": 2, "dtype": "float16"}
    [table] = golden("paged_attention", params).inputs["block_table"].values()
    assert len(set(table)) == blocks and (table != np.arange(blocks)).all()


@pytest.mark.parametrize("name", LLM)
def test_a_copy_of_the_file_is_a_plugin(name, tmp_path):
    own = Registry().get(name)
    registry = Registry([shutil.copy(inspect.getfile(own), tmp_path / f"my_{name}.py")])
    assert registry.get(name) is not own
    assert registry.build(name, own.example).params() == Registry().build(name, own.example).params()


def test_audit_finds_no_blind_spot_in_the_small_cases(tmp_path):
    pipeline.gen(ROOT / "configs/llm.yaml", tmp_path / "golden.h5", select=pipeline.Selection(tags=["small"]))
    audit = pipeline.audit(tmp_path / "golden.h5")
    assert len(audit) == len(SMALL) and [case.id for case in audit if not case.sound] == []
