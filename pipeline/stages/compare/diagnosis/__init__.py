"""Say what kind of bug a failure looks like, and nothing where the evidence is weak. Only failures come here."""

import numpy as np
from msgspec import structs

from pipeline.core.results import Finding, OutputResult
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.diagnosis.charts import histogram
from pipeline.stages.compare.diagnosis.evidence import Evidence
from pipeline.stages.compare.diagnosis.moves import reversed_, shifted, transposed
from pipeline.stages.compare.diagnosis.region import region
from pipeline.stages.compare.diagnosis.survey import Survey
from pipeline.stages.compare.diagnosis.values import (
    conjugated,
    narrowed,
    noisy,
    nonfinite,
    one_term,
    overwritten,
    scaled,
)
from pipeline.stages.compare.pairs import InOrder
from pipeline.stages.compare.scan import Scan
from pipeline.stages.compare.tally import Tally


def explain(name: str, result: OutputResult, scan: Scan, tally: Tally, before: Tensor | None) -> OutputResult:
    """Add the diagnosis and charts. `before` is the input that this output overwrites."""
    found = Survey(scan, tally)
    if scan.pairs.output.dtype.inexact and not tally.nonfinite_mismatches:
        # Rounded up a little, so that it does pass when typed back.
        result = structs.replace(result, passing_tolerance=found.passing_tolerance * (1 + 1e-6))
    with np.errstate(all="ignore"):
        actual = scan.pairs.actual if isinstance(scan.pairs, InOrder) else None
        evidence = Evidence(name, scan.pairs.output, tally, found, before, actual)
        findings = _findings(evidence) if tally.mismatches else []  # else it failed as a whole
    chart = histogram(found.passing_ratios, found.sample.ratio, tally)
    return structs.replace(result, diagnosis=findings, error_map=found.heat.finished(), histogram=chart)


def _findings(evidence: Evidence) -> list[Finding]:
    where = region(evidence)
    tests = [
        conjugated,
        overwritten,
        *((transposed, reversed_, shifted) if evidence.actual else ()),
        narrowed,
        scaled,
        one_term,
    ]
    # Noise is the weakest explanation, and means little in a region smaller than a batch.
    hits = evidence.survey.hits
    whole_batches = len(hits) > 2 and all(hit is None or hit.mean() > 0.9 for hit in hits[1:])
    tests += [noisy] if whole_batches or not where else []
    how = next(filter(None, (test(evidence) for test in tests)), None) if evidence.telling.position.size else None
    return [finding for finding in (where, nonfinite(evidence), how) if finding]
