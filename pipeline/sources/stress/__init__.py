"""Cases that provoke the bugs that a mild case misses, derived from any case with no help from its operator."""

from pipeline.sources.stress.deriving import stressed, with_stress
from pipeline.sources.stress.making import make_stressed

__all__ = ["make_stressed", "stressed", "with_stress"]
