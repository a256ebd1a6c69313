"""Record where and with what a file was made."""

import platform
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

import numpy as np

import pipeline
from pipeline.core.records import Provenance


def provenance(versions: Mapping[str, str] | None = None, **fields: Any) -> Provenance:
    """This moment and this host, with any further library `versions` and `Provenance` fields."""
    ours = {"npu-golden": pipeline.__version__, "python": platform.python_version(), "numpy": np.__version__}

    return Provenance(
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        host=f"{platform.node()} ({platform.machine()})",
        versions=ours | dict(versions or {}),
        **fields,
    )
