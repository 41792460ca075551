"""What ties a new view to its base."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autograd.core.facts import Role
from autograd.core.modes import state
from autograd.core.tensor_base import View, note_sharing, snapshot

if TYPE_CHECKING:
    from autograd._tensor import Tensor
    from autograd.core.op import Op

_new_tuple = tuple.__new__  # several times faster than a named tuple's own constructor


def link_view(view: Tensor, source: Tensor, op: Op, settings: dict[str, Any]) -> Tensor:
    """Make `view` remember its base and its steps."""
    base, previous, base_node = source, None, source._node
    if source._view is not None:
        if source._view.last_step[2] is not None:
            source._view = source._view.shortened()
        base, previous, _, _, base_node = source._view
    if source._reordered or op.facts.role is Role.REORDERS:
        view._reordered = True
    if view._node is None and base._node is not None and not state.grad_enabled:
        # Cut off from the graph now, so it must stay cut off when it replays its steps.
        untracked = snapshot(base)
        untracked._node, untracked._unchecked = None, base._unchecked
        note_sharing(base, untracked)
        base, base_node = untracked, None
    view._memory = memory = base._memory
    step = op, settings, previous
    view._view = _new_tuple(View, (base, step, memory.writes, len(base._rearranged), base_node))
    return view
