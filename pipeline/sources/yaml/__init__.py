"""Case files to validated cases; docs/suites.md describes them."""

from pipeline.sources.yaml.loader import load_suite

__all__ = ["load_suite"]
