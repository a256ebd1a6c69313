"""Messages between a worker and its supervisor."""

import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

# A worker prints this before each reply, so that its output can be told apart however far it runs ahead.
END_OF_OUTPUT = b"\0\x1eend of call\x1e\0"


def pack(value: object) -> list[memoryview]:
    """A pickle, and then its large arrays, which go to the socket from where they lie."""
    large: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if small := buffer.raw().nbytes < 1 << 16:
            return small
        large.append(buffer.raw())
        return False

    return [memoryview(pickle.dumps(value, protocol=5, buffer_callback=in_band)), *large]


def send(connection: socket.socket, parts: list[memoryview], wait: Callable[[], None]) -> None:
    sizes = struct.pack(f"{len(parts) + 1}Q", len(parts), *map(len, parts))
    for part in (memoryview(sizes + parts[0]), *parts[1:]):
        _move(connection.send, part, wait)


def receive(connection: socket.socket, wait: Callable[[], None]) -> list[Any]:
    def take(size: int) -> Any:
        buffer = np.empty(size, np.uint8)
        _move(connection.recv_into, buffer.data, wait)
        return buffer

    [count] = struct.unpack("Q", take(8))
    return [take(size) for size in struct.unpack(f"{count}Q", take(8 * count))]


def _move(transfer: Callable[[memoryview], int], rest: memoryview, wait: Callable[[], None]) -> None:
    while rest:
        try:
            moved = transfer(rest)
        except BlockingIOError:
            wait()
            continue
        if not moved:
            raise EOFError
        rest = rest[moved:]
