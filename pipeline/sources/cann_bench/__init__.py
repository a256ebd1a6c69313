"""The task folders of cann-bench, Huawei's benchmark for generated kernels; docs/cann-bench.md describes them."""

from pipeline.sources.cann_bench.cases import is_task, load_task

__all__ = ["is_task", "load_task"]
