"""Messages between a loader and a worker, over a socket. Arrays travel beside the pickle, as they lie."""

from __future__ import annotations

import io
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

import autograd as ag
from autograd.kernels.runtime import buffers

Packet = list[Any]  # a pickle, and then its arrays' bytes

_BUFFER_SIZE = 1 << 22  # a wish, which the system caps


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ag.Tensor) and obj.requires_grad:
            raise TypeError("a tensor that requires grad would be cut off from its graph")
        return NotImplemented


def pack(message: Any, copies: bool = True) -> Packet:
    """The message as it is now. Unless it `copies` them, its arrays must not change until they are sent."""
    arrays: list[pickle.PickleBuffer] = []
    _Pickler(file := io.BytesIO(), 5, buffer_callback=arrays.append).dump(message)
    packet: Packet = [file.getvalue(), *[array.raw() for array in arrays]]
    for i in range(1, len(packet)) if copies else ():
        packet[i], original = _blank(len(packet[i])), packet[i]
        packet[i][...] = np.frombuffer(original, np.uint8)
    return packet


def unpack(packet: Packet) -> Any:
    """The message. Its arrays lie in the packet's memory."""
    return pickle.loads(packet[0], buffers=packet[1:])


def _blank(size: int) -> np.ndarray:
    return buffers.empty((size,), np.dtype(np.uint8))  # from the pool: new pages cost more than the copy


class Channel:
    """One end. If the socket has a timeout, `check` is called at each, and may raise to stop waiting."""

    def __init__(self, end: socket.socket, check: Callable[[], None] = lambda: None) -> None:
        self.end, self.check = end, check
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_SIZE)

    def send(self, packet: Packet) -> None:
        """It returns when the other end has room for the last byte."""
        header = struct.pack(f"{len(packet) + 1}q", len(packet), *map(len, packet))
        for part in header + packet[0], *packet[1:]:
            self._move(self.end.send, part)

    def receive(self) -> Packet:
        """The next packet. Raises `EOFError` or `OSError` if the other end is gone."""
        (count,) = self._read(8).view(np.int64).tolist()
        return [self._read(size) for size in self._read(8 * count).view(np.int64).tolist()]

    def _read(self, size: int) -> np.ndarray:
        self._move(self.end.recv_into, content := _blank(size))
        return content

    def _move(self, transfer: Callable[[memoryview], int], content: Any) -> None:
        rest = memoryview(content)
        while rest:
            try:
                count = transfer(rest)
            except TimeoutError:
                self.check()
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
