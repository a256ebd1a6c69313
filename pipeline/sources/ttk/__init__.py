"""Case files and golden plugins written for TTK, Huawei's ops-test-kit; docs/ttk.md describes them."""

from pipeline.sources.ttk.cases import load_cases

__all__ = ["load_cases"]
