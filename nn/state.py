"""Putting other values into a module: for good from a state dict, or for the length of a block."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from nn.members import BUFFER, MODULE, PARAMETER, Member, own_members, walk
from nn.parameter import Parameter


class IncompatibleKeys(NamedTuple):
    """The keys that a module has and a state dict lacks, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        return f"IncompatibleKeys({self._asdict()})" if any(self) else "<All keys matched successfully>"


def load(module: Any, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Check all of `state` against the module, and only then write."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict takes a dict of tensors, not {type(state).__name__}")
    targets = {member.name: member for member in walk(module) if member.kind in (PARAMETER, BUFFER)}
    # Many published weights date from before batch norm counted its batches.
    counted = any(str(name).endswith("num_batches_tracked") for name in state)
    needed = [name for name in targets if counted or not name.endswith("num_batches_tracked")]
    keys = IncompatibleKeys([n for n in needed if n not in state], [n for n in state if n not in targets])

    faults = []
    if strict and keys.missing_keys:
        faults.append(f"Missing key(s): {', '.join(map(repr, keys.missing_keys))}")
    if strict and keys.unexpected_keys:
        faults.append(f"Unexpected key(s): {', '.join(map(repr, keys.unexpected_keys))}")
    pairs = [(member, state[name]) for name, member in targets.items() if name in state]
    faults += [fault for member, source in pairs if (fault := _fault(member, source))]
    if faults:
        raise RuntimeError(
            "\n  ".join([f"{type(module).__name__} loaded nothing from the state dict:", *faults])
        )

    # A source that is one of the module's own tensors could be overwritten before its turn.
    own = {id(member.value._memory) for member, _ in pairs}
    sources = [ag.as_tensor(source).detach() for _, source in pairs]
    sources = [source.clone() if id(source._memory) in own else source for source in sources]
    with ag.no_grad():
        for (member, _), source in zip(pairs, sources, strict=True):
            if not assign:
                member.value.copy_(source)
            else:
                member.put(
                    Parameter(source, member.value.requires_grad) if member.kind == PARAMETER else source
                )
    return keys


def _fault(target: Member, source: Any) -> str | None:
    if not isinstance(source, (ag.Tensor, np.ndarray, np.generic)) or source.dtype.kind not in "biuf":
        return f"{target.name} is {type(source).__name__}, not a tensor of real numbers"
    if source.shape != target.value.shape:
        shapes = f"{tuple(source.shape)} in the state dict, {tuple(target.value.shape)} in the module"
        return f"size mismatch for {target.name}: {shapes}"
    return None


@contextlib.contextmanager
def substituted(module: Any, tensors: Mapping[str, Any], tie_weights: bool) -> Iterator[None]:
    """See `Module.substituted`."""
    members = walk(module)
    named = {member.name: member for member in members if member.kind != MODULE}
    if unknown := [name for name in tensors if name not in named]:
        raise RuntimeError(
            f"{type(module).__name__} has no parameter or buffer {', '.join(map(repr, unknown))}"
        )
    changes = [(named[name], tensor) for name, tensor in tensors.items()]
    if tie_weights:
        by_original: dict[int, Any] = {}
        for member, tensor in changes:
            if by_original.setdefault(id(member.value), tensor) is not tensor:
                raise ValueError(f"{member.name} is tied to another name, which was given another tensor")
        holders = [module, *(member.value for member in members if member.kind == MODULE)]
        places = [place for holder in holders for place in own_members(holder)]
        changes = [
            (place, by_original[id(place.value)]) for place in places if id(place.value) in by_original
        ]

    originals = [
        (vars(place.holder), place.path[0], vars(place.holder)[place.path[0]]) for place, _ in changes
    ]
    try:
        for place, tensor in changes:
            place.put(tensor)
        yield
    finally:
        for attributes, name, original in originals:
            attributes[name] = original
