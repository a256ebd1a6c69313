"""aclnn operators from their headers, through the real torch_npu, on the stand-in's packages."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from pipeline import GoldenError
from pipeline.core.params import Params
from pipeline.core.tensors import View
from pipeline.stages.execute.aclnn import search
from pipeline.stages.execute.digests import digest_of
from tests.stages.execute.goldens import case, output, tensor

VALUES = np.arange(-4, 2 * 18 * 36 - 4).reshape(2, 18, 36) % 4 - 2


def calling(name, api, inputs, outputs, params=None, **call):
    return case(name, inputs, outputs, params=params, owner="api", call=Params({"api": api, **call}))


def scaling(name, x, dtype="float32", values=VALUES, **params):
    outputs = {"y": output(tensor(3 * values, dtype))}
    return calling(name, "aclnnScaleShift", {"x": x}, outputs, {"scale": 3} | params)


def echoing(name, echoed_scalars, **call):
    """aclnnEcho writes down what it was given."""
    x = structs.replace(tensor(np.zeros((2, 3, 4)), "bfloat16"), view=View((2, 2, 4), (12, 4, 1), 4))
    numbers = {"keep_dim": True, "cube_math_type": -3, "axis": -2, "groups": 5, "seed": -(2**40), "flags": 2**32 - 1}
    numbers |= {"offset": 2**63, "eps": 0.25, "p": 0.1}
    lists = {"alpha": 1.5, "betas": [2, True], "dims": 7, "scales": [0.5, 4], "mask": [True, False], "mode": "Az"}
    described = [27, 1 if call else 47, 4, 2, 3, 4, 8, -1, 9]
    echo = [*described, *echoed_scalars, 7, 0.5, 4, 1, 0, *b"Az", *numbers.values(), 1, 12]
    inputs = {"self": x, "others": [tensor([8]), None, tensor([9], "int8")]}
    outputs = {"out": output(tensor([float(each) for each in echo], "float64"))}
    return calling(name, "aclnnEcho", inputs, outputs, lists | numbers | {"dtype": "float16"}, **call)


def doubling(name, fault):
    outputs = {"x": output(tensor([2, 4]), overwrites="x"), "outs/0": output(tensor([1, 2]))}
    outputs["outs/1"] = output(tensor([2, 4]))
    return calling(name, "aclnnInplaceDouble(selfRef=x)", {"x": tensor([1, 2])}, outputs, {"fault": fault})


def test_every_kind_of_argument_arrives_and_every_failure_is_named(bench, npu):
    x, odd = tensor(VALUES), np.array([-2, 1, 2])
    row = {"tensors": ["self", "others", "out"], "tensor_formats": ["NHWC", "ND", "ND"]}
    right = [
        echoing("by_name", [11, 1.5, 9, 2, 12, 1]),
        echoing("row", [1, 1.5, 3, 2, 0, 1], scalars=[["alpha", "float16"], ["betas", ["int32", "float32"]]], **row),
        scaling("workspace", x),
        scaling("empty", tensor(VALUES[:0]), values=VALUES[:0]),
        scaling("int4", tensor(VALUES, "int4"), "int4"),
        scaling("int4_odd", tensor(odd, "int4"), "int4", odd),
        *(
            scaling(f"nz_{dtype}", structs.replace(tensor(VALUES, dtype), format="FRACTAL_NZ"))
            for dtype in ("int4", "int8", "float32")
        ),
        doubling("in_place", False),
        calling("built_in", "aclnnAdd(self=x, other=x, alpha=2)", {"x": x}, {"y": output(tensor(3 * VALUES))}),
    ]
    wrong = {
        "refused": ("refused", "returned 161002 (an argument is invalid): EZ1001: x is not implemented for DT_DOUBLE"),
        "bad_value": ("", "`double scale` of aclnnScaleShift: 'big' is not a value of double"),
        "misspelt": ("", "did you mean 'aclnnScaleShift'"),
        "faults": ("fault", "507015"),
    }
    bench.cases(
        scaling("refused", tensor(VALUES, "float64")),
        scaling("bad_value", x, scale="big"),
        calling("misspelt", "aclnnScaleShfit", {}, {"y": output(x)}),
        scaling("wrong_values", x, scale=2),
        *right,  # these count the descriptors that are alive
        doubling("faults", True),
    )
    bench.exec("ascend")
    statuses = dict.fromkeys(wrong, "error") | {"wrong_values": "fail"} | {each.id: "pass" for each in right}
    assert bench.statuses() == statuses | {"empty": bench.statuses()["empty"]}
    with bench.read() as outputs:
        assert outputs.cases["empty"].status == "ran"
        for name, (cause, reason) in wrong.items():
            assert reason in outputs.cases[name].reason
            assert outputs.cases[name].cause == cause
        library = os.path.realpath(os.environ["ASCEND_OPP_PATH"] + "/vendors/custom/op_api/lib/libcust_opapi.so")
        assert outputs.cases["workspace"].kernel == f"aclnnScaleShift in {library} (xxh128 {digest_of(library)})"
        assert "lib64/libopapi.so" in outputs.cases["built_in"].kernel


def test_packages_are_searched_in_canns_order_and_a_broken_one_is_never_passed_over(npu, tmp_path, monkeypatch):
    installed = Path(os.environ["ASCEND_OPP_PATH"], "vendors", "custom")
    first, second, broken = (shutil.copytree(installed, tmp_path / name) for name in ("first", "second", "broken"))
    (broken / "op_api/lib/libcust_opapi.so").write_text("not a library")
    assert installed.resolve() in search.find("aclnnEcho").path.parents
    monkeypatch.setenv(search.CUSTOM_PATH, f"{tmp_path / 'absent'}:{second}:")
    assert second in search.find("aclnnEcho").path.parents
    monkeypatch.setenv(search.CUSTOM_PATH, search.custom_path([str(first)]))
    assert first in search.find("aclnnEcho").path.parents
    monkeypatch.setenv(search.CUSTOM_PATH, f"{first}:{second}/op_api/lib/")
    assert second in search.find("aclnnEcho").path.parents
    monkeypatch.setenv(search.CUSTOM_PATH, str(broken))
    with pytest.raises(GoldenError, match="does not load"):
        search.find("aclnnEcho")
    with pytest.raises(GoldenError, match="name the installed package"):
        search.custom_path([str(tmp_path)])


def test_an_api_never_gives_way_to_another_kernel_off_ascend(bench):
    bench.cases(scaling("fft_c2c", tensor(VALUES)))
    assert "runs only on --backend ascend" in bench.exec(in_process=True).cases["fft_c2c"].reason
