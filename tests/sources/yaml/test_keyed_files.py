import json
import pickle

import numpy as np
import pytest
import torch

from pipeline.stages.generate.golden import compute

A = torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T


def suite(fill):
    dtypes = "a_dtype: bf16, b_dtype: bf16, matmul_dtype: bf16, out_dtype: bf16"
    return f"cases: [{{id: a, op: cast_matmul, params: {{m: 2, k: 3, n: 1, {dtypes}}}, inputs: {{a: {{{fill}}}}}}}]"


@pytest.fixture(autouse=True)
def files(tmp_path):
    bits = A.contiguous().view(torch.int16).numpy().view(np.uint16)
    torch.save({"layer": {"a": A, "wide": A.float()}, "step": 3}, tmp_path / "saved.pt")
    torch.save(torch.nn.Parameter(A), tmp_path / "bare.pt")
    np.savez_compressed(tmp_path / "saved.npz", a=bits, objects=np.array([print]))
    entries = {"first": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}, "__metadata__": {"format": "pt"}}
    header = json.dumps(entries | {"a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [2, 14]}}).encode()
    content = len(header).to_bytes(8, "little") + header + b"xx" + bits.tobytes()
    (tmp_path / "saved.safetensors").write_bytes(content)
    (tmp_path / "cut.safetensors").write_bytes(content[:-1])


@pytest.mark.parametrize(
    "fill", ["saved.pt, key: layer.a", "bare.pt", "saved.npz, key: a", "saved.safetensors, key: a"]
)
def test_a_tensor_is_found_by_its_key(load, fill):
    assert np.array_equal(compute(*load(suite(f"file: {fill}"))).inputs["a"].values(), A.float().numpy())


@pytest.mark.parametrize(
    ("fill", "words"),
    [
        ("saved.pt", "give a `key`: layer.a, layer.wide"),
        ("saved.pt, key: layer.wide", "holds float32[2, 3], but the input is bfloat16[2, 3]"),
        ("saved.safetensors, key: firts", "did you mean 'first'"),
        ("cut.safetensors, key: a", "cannot read"),
        ("saved.npz, key: objects", "cannot read"),
    ],
)
def test_what_does_not_fit_is_named(refusal, fill, words):
    assert words in refusal(suite(f"file: {fill}"))[0]


@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))])
def test_a_pt_file_runs_no_code(refusal, tmp_path, save):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    save({"a": Touches()}, tmp_path / "code.pt")
    assert "cannot read" in refusal(suite("file: code.pt"))[0] and not (tmp_path / "ran").exists()
