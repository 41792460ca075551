"""A tensor from outside a traced call: its guards, and what the call did to it."""

from __future__ import annotations

from typing import Any

from autograd.compiler.script import Script
from autograd.compiler.tape import Tape
from autograd.core.tensor_base import current


def _standing(tensor: Any) -> tuple:
    """What in-place changes of shape and `.data =` alter."""
    return tensor._memory, tensor._view is None, tensor._rearranged, tensor._reordered, tensor._strides


class Outside:
    """During the trace its array is an alias, by which the tape knows it."""

    def __init__(self, tape: Tape, script: Script, path: str, name: str, tensor: Any, varies: bool) -> None:
        self.tape, self.script, self.path, self.name, self.tensor, self.varies = (
            tape,
            script,
            path,
            name,
            tensor,
            varies,
        )
        self.array, self.node, self.standing = current(tensor)._data, tensor._node, _standing(tensor)
        self.is_leaf, self.is_view = (
            self.node is not None and self.node is tensor._leaf,
            tensor._view is not None,
        )
        self.counts = tensor._memory.writes, tensor._memory.version
        self.array_name = f"{name}_array" if varies else script.constant(self.array)
        self.is_used, self.has_moved = True, False
        if tensor._level is not None:
            tape.refuse(f"{path} belongs to a transform", "use the transform inside of the compiled function")
            self.alias, self.buffer = tensor._data, None
            return
        self.original = self.array.copy("K") if tape.keeps_originals else None
        tensor._memory.shared = True  # an in-place op must write into this very array
        self.alias, self.buffer = tape.alias(self.array)
        tensor._data = self.alias

    def restore(self) -> None:
        """Give the tensor its own array back."""
        tensor = self.tensor
        self.has_moved = tensor._data is not self.alias or _standing(tensor) != self.standing
        if tensor._data is self.alias:
            tensor._data = self.array
        self.counts = tensor._memory.writes - self.counts[0], tensor._memory.version - self.counts[1]

    def guards(self) -> list[str]:
        """The lines that test a later call's tensor."""
        script, x, array = self.script, self.name, self.array
        refresh = (
            [f"if {x}._view is not None: {script.constant(current)}({x})"]
            if self.varies or self.is_view
            else []
        )
        tests = [f"not {x}._node.listeners"] if self.is_leaf and self.tape.has_run_backward else []
        if not self.varies:
            tests = [f"{x}._data is {self.array_name}", f"{x}._node is {script.constant(self.node)}", *tests]
            return [
                *refresh,
                script.guard(" and ".join(tests), f"{self.path} has the same memory and requires_grad"),
            ]
        if not self.is_used:
            return []
        node = (
            f"is {x}._leaf is not None"
            if self.is_leaf
            else "is None"
            if self.node is None
            else f"not in (None, {x}._leaf)"
        )
        tests = [
            f"{x}._level is None",
            f"{self.array_name}.shape == {array.shape}",
            f"{self.array_name}.strides == {array.strides}",
            f"{self.array_name}.dtype is {script.constant(array.dtype)}",
            f"{x}._node {node}",
            f"{x}._strides == {self.standing[-1]}" if self.standing[-1] else f"{x}._strides is None",
            *tests,
        ]
        if self.buffer in self.tape.written:
            tests += f"{x}._view is None", f"{self.array_name}.flags.writeable"
        reason = (
            f"{self.path} is {array.dtype} of shape {array.shape}, {'tracked' if self.node else 'untracked'}"
        )
        return [*refresh, f"{self.array_name} = {x}._data", script.guard(" and ".join(tests), reason)]
