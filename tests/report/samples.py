"""Results built by hand, and small files written straight through the store."""

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import get_dtype
from pipeline.core.judges import Bound, Elementwise, Output
from pipeline.core.params import Params
from pipeline.core.records import GoldenCase, Header, Outcome, Plan, Provenance
from pipeline.core.results import (
    CaseResult,
    Change,
    Comparison,
    ErrorMap,
    FileInfo,
    Finding,
    Histogram,
    Mismatch,
    OutputResult,
    Status,
)
from pipeline.core.tensors import Tensor
from pipeline.store import GOLDEN, OUTPUTS, Writer

HOSTILE = [
    "<script>window.hacked=1</script><img src=x onerror=window.hacked=1></script><!--",
    "]]></failure>&amp;\"'<a b='",
    '=HYPERLINK("http://example.com")',
    " @all #1 [x](http://example.com) **b** a|b\\|c `` ` </details>\n```\n/close",
    "\x1b[2J\x1b]0;title\x07\r\n\x00\x08\x7f\x9b\u202e\u2028\ufffe",
    "$(touch hacked); `touch hacked` {{ 7 * 7 }} [[ATTACHMENT|report.txt]]",
    "矩阵乘法　精度测试" * 30,
]


def origin(chip="a2", **fields):
    backend = chip if chip in ("cpu", "cuda") else "ascend"
    usual = {"created": "2026-03-04T05:06:07+00:00", "host": "runner", "versions": {"numpy": "2"}}
    return Provenance(**usual | {"backend": backend if chip else "", "chip": chip} | fields)


def right(**fields):
    usual = {"passed": True, "standard": "auto", "dtype": "float32", "shape": (16, 1024), "elements": 16384}
    usual |= {"max_abs_error": 1.5e-5, "mean_abs_error": 2e-6, "max_rel_error": 3e-4, "mean_rel_error": 4e-7}
    usual |= {"rmse": 5e-6, "max_ulp_error": 60.0, "cosine": 0.99999999, "tolerance_used": 0.25, "worst_index": (1, 2)}
    return OutputResult(**usual | fields)


def wrong(text="only y[15, :] is wrong", **fields):
    usual = {"passed": False, "mismatches": 1024, "max_abs_error": 91.2, "tolerance_used": 4000.0}
    usual |= {"vendor_passes": False, "passing_tolerance": 0.98912, "worst_index": (15, 7)}
    return right(
        first_mismatches=[Mismatch(index=(15, 0), expected=1.25, actual="nan", error="inf", limit=0.02)],
        worst_mismatches=[Mismatch(index=(15, 7), expected=91.2, actual=0.0, error=91.2, limit=0.0228, note=text)],
        diagnosis=[Finding(kind="region", message=text)],
        error_map=ErrorMap(
            row_axes=(text,),
            column_axis=text,
            rows=16,
            columns=1024,
            row_step=1,
            column_step=16,
            cells=[[0.25] * 64] * 15 + [[4000.0] * 64],
        ),
        histogram=Histogram(edges=(0.25, 0.5, 1.0, 2.0), counts=(15000, 360, 0, 0, 1024)),
        **usual | fields,
    )


def result(name, status="pass", chip="a2", **fields):
    usual = {"op": "fft_c2c", "params": Params({"shape": (16, 1024)}), "kernel": "torch_sip.fft", "kernel_ms": 0.125}
    usual |= {"outputs": {"pass": {"y": right()}, "fail": {"y": wrong()}}.get(status, {}), "file": f"{chip}.h5"}
    usual |= {"reason": "" if status == "pass" else f"the reason for {status}", "rerun": f"golden exec g.h5 -k {name}"}
    return CaseResult(id=name, status=Status(status), backend=origin(chip).backend, chip=chip, **usual | fields)


def comparison(*cases, **fields):
    chips = dict.fromkeys(case.chip for case in cases)
    files = [FileInfo(path=f"{chip}.h5", provenance=origin(chip, labels={"commit": "abc123"})) for chip in chips]
    usual = {"golden": FileInfo(path="golden.h5", provenance=origin("")), "files": files}
    return Comparison(cases=list(cases), **usual | fields)


def hostile(text):
    """`text` in every place that a user can write to."""
    fields = dict.fromkeys(("op", "reason", "description", "file", "kernel", "device", "log", "device_log"), text)
    fields |= {"tags": (text,), "params": Params({text: text}), "rerun": text}
    made = origin(text, host=text, created=text, device=text, labels={text: text}, versions={text: text})
    return comparison(
        result(text, "fail", text, **fields, outputs={text: wrong(text)}),
        result(text, "pass", "950", **fields, outputs={text: right()}),
        result(f"{text}1", "error", "950", **fields, known_failure=text),
        result(f"{text}2", "skipped", "950", **fields),
        files=[FileInfo(path=text, provenance=made)],
        skipped_everywhere=[f"{text}2"],
        problems=[text],
        notes=[text],
        changes=[Change(kind="newly_failing", id=text, backend="ascend", chip=text, message=text)],
    )


def crowd(passing, failing):
    """Every case has numbers and text of its own, and every failure a full map, lists and log."""
    random = np.random.default_rng(0)
    statistics = ("max_abs_error", "mean_abs_error", "max_rel_error", "mean_rel_error", "rmse", "max_ulp_error")
    cases = []
    for i in range(passing + failing):
        name = f"cast_matmul.m={i}.k=1024.n=512.a_dtype=float16"
        numbers = {field: random.random() for field in (*statistics, "cosine", "tolerance_used", "passing_tolerance")}
        output, log = right(**numbers, worst_index=(i, 7)), ""
        if i >= passing:
            ratios = random.lognormal(size=(48, 64)).tolist()
            lists = [Mismatch(index=(i, j), expected=v, actual=-v, error=v, limit=v) for j, v in enumerate(ratios[0])]
            output = structs.replace(
                wrong(),
                error_map=structs.replace(wrong().error_map, rows=48, cells=ratios),
                first_mismatches=lists[:10],
                worst_mismatches=lists[10:20],
            )
            log = "".join(f"[INFO] kernel {i} wrote tile {tile} of the output, as planned\n" for tile in range(200))
        cases.append(
            result(
                name,
                "pass" if i < passing else "fail",
                outputs={"out": output},
                params=Params({"m": i, "k": 1024, "n": 512, "a_dtype": "float16", "cube_tile": [[128, 128]] * 3}),
                description=f"第 {i} 个用例: a matmul whose left side is cast on the way in",
                kernel_ms=random.random(),
                log=log,
                rerun=f"golden exec golden.h5 -o rerun-{i}.h5 -k {name} && golden compare golden.h5 rerun-{i}.h5",
            )
        )
    return comparison(*cases)


def golden_case(name, shape=(8, 32), seed=0, **fields):
    """y = 2x."""
    x = np.random.default_rng([seed, *name.encode()]).standard_normal(shape, np.float32)
    judge = Elementwise(bound=Bound(relative=1e-6, factors=(Tensor.from_array(np.full((1, 1), 1e-6, np.float32)),)))
    y = Output(dtype=get_dtype("float32"), shape=shape, judge=judge, expected=Tensor.from_array(2 * x))
    usual = {"op": "double", "params": Params({"factor": 2}), "recipe": "digest"}
    return GoldenCase(id=name, **usual | {"inputs": {"x": Tensor.from_array(x)}, "outputs": {"y": y}} | fields)


def outcome(case, factor=2, **fields):
    usual = {"status": "ran", "kernel": "doubler", "launches": 1, "times_ms": (0.5,)}
    results = fields.pop("results") if "results" in fields else [{"y": _times(case, factor)}]
    return Outcome(id=case.id, op=case.op, inputs_digest=case.inputs_digest(), results=results, **usual | fields)


def _times(case, factor):
    return Tensor.from_array(case.inputs["x"].values() * np.float32(factor))


def write(path, records, made=None, *, kind=None, **plan):
    kind = kind or (GOLDEN if isinstance(records[0], GoldenCase) else OUTPUTS)
    made = made or origin("" if kind is GOLDEN else "a2")
    with Writer(path, kind) as writer:
        writer.begin(Header(provenance=made, plan=Plan(cases=tuple(record.id for record in records), **plan)))
        for record in records:
            writer.add(record)
        writer.commit()
    return path


def damage(path, tensor):
    """Flip one bit of a stored tensor."""
    content = bytearray(path.read_bytes())
    content[content.index(tensor.storage().tobytes())] ^= 1
    path.write_bytes(content)
