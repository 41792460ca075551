"""A tensor from outside a traced call: its guards, and what the call did to it."""

from __future__ import annotations

from typing import Any

from autograd.compiler.refusal import Unsupported
from autograd.compiler.tape import Tape
from autograd.core.tensor_base import TensorBase, current, set_requires_grad

_FIELDS = frozenset(TensorBase.__annotations__) | frozenset(vars(TensorBase))


def own_attributes(tensor: TensorBase) -> list[str]:
    """The names of the attributes that the user has given a tensor."""
    return [key for key in vars(tensor) if key not in _FIELDS]


def _standing(tensor: Any) -> tuple:
    """What in-place changes of shape and `.data =` alter."""
    return tensor._memory, tensor._view is None, tensor._rearranged, tensor._reordered, tensor._strides


def _hooks(tensor: Any) -> tuple:
    node = tensor._node or tensor._leaf
    return node.listeners if node else ()


class Outside:
    """During the trace its array is an alias, by which the tape knows it."""

    def __init__(self, tape: Tape, path: str, name: str, tensor: Any, varies: bool) -> None:
        self.tape, self.script = tape, tape.script
        self.path, self.name, self.tensor, self.varies = path, name, tensor, varies
        with tape.muted():
            self.array = current(tensor)._data
        self.array_name = f"{name}_array" if varies else self.script.constant(self.array)
        self.alias, self.buffer = tape.blocks.alias(self.array)
        self.original = self.array.copy("K") if tape.keeps_originals else None
        self.node, self.is_view = tensor._node, tensor._view is not None
        self.is_result = self.node not in (None, tensor._leaf)
        self.is_used = not path.endswith(".grad")  # a gradient that is only replaced needs no guard
        self._standing, self._hooks = _standing(tensor), _hooks(tensor)
        self._writes, self._version = tensor._memory.writes, tensor._memory.version
        tape.outside_nodes.update({tensor._node, tensor._leaf})
        # Where a resumed run must give the same bits, no kernel may depend on what NumPy has seen.
        if not (varies or tensor._memory.exported or tape.keeps_originals):
            tape.counted[self.buffer] = self.node is not None

    def disguise(self) -> None:
        """Give the tensor the alias."""
        self.tensor._memory.shared = True  # an in-place op must write into this very array
        self.tensor._data = self.alias

    def restore(self) -> None:
        """Give the tensor its own array back."""
        if self.tensor._data is self.alias:
            self.tensor._data = self.array

    # What the call did.

    @property
    def is_written(self) -> bool:
        """Whether the tape has written to its array."""
        return self.buffer in self.tape.blocks.written

    @property
    def has_new_values(self) -> bool:
        """Whether its memory has been written to in any way."""
        return self.tensor._memory.writes != self._writes

    @property
    def gradient_node(self) -> tuple[Any, str]:
        """The node that the call's graph can lead to, and the script's expression of it."""
        field = "_node" if self.is_result else "_leaf"
        return getattr(self.tensor, field), f"{self.name}.{field}"

    def check(self) -> None:
        """Raise unless a replay can do the same to it."""
        tensor, path = self.tensor, self.path
        if self.is_view and (self.is_written or self.has_new_values):
            raise Unsupported(f"it writes to {path}, a view, or to its base", "pass a clone(), or the base")
        if tensor._data is not self.alias or _standing(tensor) != self._standing:
            raise Unsupported(f"it gives {path} other memory or another shape", "write to it with copy_()")
        if tensor._node not in ([self.node] if self.is_result else [None, tensor._leaf]):
            raise Unsupported(f"it gives {path} another place in the graph", "change a clone() of it")
        if _hooks(tensor) != self._hooks:
            raise Unsupported(f"it changes the hooks of {path}", "do that outside of the compiled function")

    def undo(self) -> None:
        """Make it as it was before the call."""
        if self.is_written:
            self.array[...] = self.original
        self.tensor._node, self.tensor._memory.version = self.node, self._version

    # The script's lines.

    def effects(self) -> list[str]:
        """The lines that do the rest of what the call did, once the program has written the values."""
        x, lines = self.name, []
        if self.is_written or self.has_new_values:
            lines.append(f"memory = {x}._memory; memory.writes += 1")
        if self.tensor._memory.version != self._version:
            lines.append("memory.version += 1")
        if self.tensor._node is not self.node:
            lines.append(self.script.call(set_requires_grad, x, self.node is None))
        elif self.node is None and self.tensor._leaf not in self.tape.outside_nodes:  # for a while it did
            lines += [self.script.call(set_requires_grad, x, flag) for flag in (True, False)]
        return lines

    def guards(self) -> list[str]:
        """The lines that test a later call's tensor."""
        if not (self.is_used or self.has_new_values) and self.varies:
            return []
        script, x, array = self.script, self.name, self.array
        up_to_date, lines = script.call(current, x), []
        if self.varies:
            lines = [f"if {x}._view is not None: {up_to_date}", f"{self.array_name} = {x}._data"]
            tests = self._tests_of_layout()
            reason = f"is {array.dtype} of shape {array.shape}, {'tracked' if self.node else 'untracked'}"
        else:
            has_same_array = f"{up_to_date if self.is_view else x}._data is {self.array_name}"
            tests = [has_same_array, f"{x}._node is {script.constant(self.node)}"]
            reason = "has the same memory and requires_grad"
        if self.tape.has_run_backward and self.tensor._leaf and not (self.is_result or self._hooks):
            has_no_hooks = f"not {x}._leaf.listeners"
            tests.append(has_no_hooks if self.node else f"({x}._leaf is None or {has_no_hooks})")
        return [*lines, script.guard(" and ".join(tests), f"{self.path} {reason}")]

    def _tests_of_layout(self) -> list[str]:
        x, name, array = self.name, self.array_name, self.array
        *_, is_reordered, strides = self._standing
        if self.is_result:
            node = f"not in (None, {x}._leaf)"
        else:
            node = f"is {x}._leaf is not None" if self.node else "is None"
        tests = [
            f"{x}._level is None",
            f"{name}.shape == {array.shape}",
            f"{name}.strides == {array.strides}",
            f"{name}.dtype is {self.script.constant(array.dtype)}",
            f"{x}._node {node}",
            f"{x}._reordered and {x}._strides == {strides}" if is_reordered else f"not {x}._reordered",
        ]
        if self.is_written:
            is_unchecked = f"{x}._unchecked is {self.tensor._unchecked}"
            tests += f"{x}._view is None", f"{name}.flags.writeable", is_unchecked
        return tests
