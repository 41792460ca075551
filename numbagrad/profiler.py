"""`torch.profiler` and `torch.autograd.profiler`, on `ag.profile`."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Iterator
from typing import Any

import autograd as ag

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU CUDA XPU")  # type: ignore[misc]


class profile:
    """Times every op in a block. There is one table, slowest first, whatever the options say."""

    def __init__(self, enabled: bool = True, **options: Any) -> None:
        self._enabled, self._running = enabled, contextlib.ExitStack()

    def start(self) -> None:
        """Begin measuring."""
        if self._enabled:
            self._profile = self._running.enter_context(ag.profile())

    def stop(self) -> None:
        """End it."""
        self._running.close()

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def step(self) -> None:
        """Nothing: all steps are measured."""

    def key_averages(self, *args: Any, **kwargs: Any) -> profile:
        """This object, for its `table`."""
        return self

    def table(self, sort_by: str | None = None, row_limit: int = 100, **options: Any) -> str:
        """The slowest ops as text."""
        return self._profile.table(None if row_limit < 0 else row_limit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as a JSON trace."""
        self._profile.export_chrome_trace(path)


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """A block, or a decorator, that changes nothing: the table lists ops."""
    yield
