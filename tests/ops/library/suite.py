from pipeline.ops.registry import Registry
from pipeline.sources.yaml import load_suite
from tests.ops.helpers import ROOT

CASES = load_suite(ROOT / "configs/llm.yaml", Registry())
SMALL = {case.id: case for case in CASES if "small" in case.tags}
LLM = sorted({case.op for case in CASES})
