"""Prove that an Ascend NPU kernel computes the right answer. Each `golden` command is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from pipeline.api.audit import audit as audit
    from pipeline.api.compare import compare as compare
    from pipeline.api.doctor import doctor as doctor
    from pipeline.api.exchange import export as export
    from pipeline.api.exchange import import_ as import_
    from pipeline.api.exec import exec as exec
    from pipeline.api.extract import extract as extract
    from pipeline.api.gen import gen as gen
    from pipeline.api.load import load as load
    from pipeline.api.merge import merge as merge
    from pipeline.api.operators import operators as operators
    from pipeline.api.run import run as run
    from pipeline.api.show import show as show
    from pipeline.api.shrink import shrink as shrink
    from pipeline.core.errors import GoldenError as GoldenError
    from pipeline.core.selection import Selection as Selection
else:
    # Names load on first use, so that `golden --help` does not wait for NumPy.
    _COMMANDS = (
        "audit",
        "compare",
        "doctor",
        "exec",
        "extract",
        "gen",
        "load",
        "merge",
        "operators",
        "run",
        "show",
        "shrink",
    )
    _HOMES = {name: f"api.{name}" for name in _COMMANDS} | {
        "export": "api.exchange",
        "import_": "api.exchange",
        "GoldenError": "core.errors",
        "Selection": "core.selection",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
        return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_HOMES})
