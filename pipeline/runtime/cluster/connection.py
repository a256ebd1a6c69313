"""Join a running cluster. Its nodes need our dependencies; our own code is sent, so that all run the same."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.runtime.workers import describe

try:
    import ray
except ImportError:
    raise GoldenError("--ray needs Ray: install npu-golden with its `ray` extra") from None

__all__ = ["connected", "ray"]


@contextmanager
def connected(address: str) -> Iterator[None]:
    if ray.is_initialized():
        raise GoldenError("this process is already connected to Ray; call ray.shutdown() first")
    try:
        _knock(address)
        code = {"py_modules": [str(Path(pipeline.__file__).parent)], "excludes": ["__pycache__"]}
        ray.init(address, runtime_env=code, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise GoldenError(f"cannot join the Ray cluster at {address}: {describe(error)}") from None
    try:
        yield
    except ray.exceptions.RayError as error:
        raise GoldenError(f"the Ray cluster at {address} failed: {describe(error)}") from None
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself retries a wrong address for many minutes."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("expected HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
