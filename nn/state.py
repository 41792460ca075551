"""A module's tensors by name: taken out as a state dict, and put in for good or for a block."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from nn.hooks import hooks_at
from nn.members import BUFFER, MODULE, PARAMETER, TENSORS, Member, Tree, own_members, walk
from nn.parameter import Parameter

EXTRA_STATE = "_extra_state"  # the key of what `get_extra_state` returns
_ASSIGN = "assign_to_params_buffers"  # how PyTorch tells `_load_from_state_dict` of `assign=True`


class IncompatibleKeys(NamedTuple):
    """The keys that a module has and a state dict lacks, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        return f"IncompatibleKeys({self._asdict()})" if any(self) else "<All keys matched successfully>"


def saved_members(module: Any) -> list[Member]:
    """The module's own parameters, then those of its buffers that a state dict holds."""
    tree = Tree.around(module)
    return tree.members(module, PARAMETER) + tree.members(module, BUFFER)


def save(module: Any, destination: Any, prefix: str, keep_vars: bool) -> Any:
    """See `Module.state_dict`."""
    if destination is None:
        destination = OrderedDict()
        vars(destination)["_metadata"] = {}
    metadata = getattr(destination, "_metadata", {})[prefix[:-1]] = {"version": module._version}
    for hook in hooks_at(module, "before saving"):
        hook.function(module, prefix, keep_vars)
    module._save_to_state_dict(destination, prefix, keep_vars)
    tree = Tree.around(module)
    for name, child, *_ in tree.members(module, MODULE):
        where = {"destination": destination, "prefix": f"{prefix}{name}."}
        tree.enter(child, child.state_dict, **where, keep_vars=keep_vars)
    for hook in hooks_at(module, "after saving"):
        replaced = hook.function(module, destination, prefix, metadata)
        destination = destination if replaced is None else replaced
    return destination


def load(module: Any, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """See `Module.load_state_dict`."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict takes a dict of tensors, not {type(state).__name__}")
    members = walk(module)
    own_memory = {id(member.value._memory) for member in members if member.kind != MODULE}
    sources = OrderedDict((key, _source(key, value, own_memory)) for key, value in state.items())
    loading = _Loading(getattr(state, "_metadata", {}), assign, IncompatibleKeys([], []), [])
    with _undone_on_error(module, members):
        loading.visit(module, sources, "")
        keys = zip(("Missing", "Unexpected"), loading.keys, strict=True)
        faults = [f"{how} key(s): {', '.join(map(repr, names))}" for how, names in keys if strict and names]
        if faults := faults + loading.errors:
            heading = f"{type(module).__name__} loaded nothing from the state dict:"
            raise RuntimeError("\n  ".join([heading, *faults]))
    return loading.keys


def _source(key: Any, value: Any, own_memory: set[int]) -> Any:
    """Any library's array as a tensor. What cannot be one stays as it is, to be refused by name."""
    if not hasattr(value, "__array__") or str(key).endswith(EXTRA_STATE):
        return value
    if not isinstance(value, ag.Tensor):
        array = value.detach() if hasattr(value, "detach") else value
        if str(getattr(array, "dtype", "")) in ("torch.float16", "torch.bfloat16"):
            array = array.float()  # as half-precision files load
        try:
            value = ag.as_tensor(np.asarray(array))
        except TypeError:
            return value
    # One of the module's own tensors could be overwritten before its turn.
    return value.detach().clone() if id(value._memory) in own_memory else value


class _Loading(NamedTuple):
    """One call of `load_state_dict`, and what it has found so far."""

    metadata: Mapping[str, Any]
    assign: bool
    keys: IncompatibleKeys
    errors: list[str]

    def visit(self, module: Any, state: dict[str, Any], prefix: str) -> None:
        metadata = {**self.metadata.get(prefix[:-1], {}), **({_ASSIGN: True} if self.assign else {})}
        module._load_from_state_dict(state, prefix, metadata, True, *self.keys, self.errors)
        tree = Tree.around(module)
        children = {f"{prefix}{name}.": child for name, child, *_ in tree.members(module, MODULE)}
        shares: dict[str, dict[str, Any]] = {start: {} for start in children}
        for key, value in state.items():
            if start := _owner(key, children):
                shares[start][key] = value
        for start, child in children.items():
            tree.enter(child, self.visit, child, shares[start], start)
        for hook in hooks_at(module, "after loading"):
            hook.function(module, self.keys)


def _owner(key: Any, prefixes: Container[str]) -> str:
    """The longest of the prefixes, which end in a dot, that the key starts with. Else ""."""
    head = str(key)
    while (head := head.rpartition(".")[0]) and f"{head}." not in prefixes:
        pass
    return head and f"{head}."


def load_own(module: Any, state: Mapping[str, Any], prefix: str, metadata: Mapping[str, Any]) -> list[str]:
    """Load those of the module's own tensors that `state` has. Returns why some did not fit."""
    faults = []
    for member in saved_members(module):
        if (key := prefix + member.name) not in state:
            continue
        source, target = _source(key, state[key], set()), member.value
        if not isinstance(source, ag.Tensor):
            of_dtype = f" of {source.dtype}" if hasattr(source, "dtype") else ""
            faults.append(f"{key} is {type(source).__name__}{of_dtype}, not a tensor of real numbers")
        elif source.shape != target.shape:
            shapes = f"{tuple(source.shape)} in the state dict, {tuple(target.shape)} in the module"
            faults.append(f"size mismatch for {key}: {shapes}")
        elif metadata.get(_ASSIGN):
            is_parameter = member.kind == PARAMETER
            member.put(Parameter(source, target.requires_grad) if is_parameter else source.detach())
        else:
            with ag.no_grad():
                target.copy_(source.detach())
    return faults


def compare_keys(module: Any, state: Mapping[str, Any], prefix: str, extra: bool) -> IncompatibleKeys:
    """The module's own keys that `state` lacks, and those under `prefix` that no module there could take."""
    own = dict.fromkeys([prefix + member.name for member in saved_members(module)])
    own |= {prefix + EXTRA_STATE: None} if extra else {}
    children = {f"{prefix}{member.name}." for member in Tree.around(module).members(module, MODULE)}
    others = [key for key in state if key not in own and str(key).startswith(prefix)]
    return IncompatibleKeys(
        [key for key in own if key not in state], [key for key in others if not _owner(key, children)]
    )


@contextlib.contextmanager
def _undone_on_error(root: Any, members: list[Member]) -> Iterator[None]:
    """An override may read what it has just loaded, so loading cannot wait until all is checked."""
    modules = [root, *(member.value for member in members if member.kind == MODULE)]
    dicts = [(held, dict(held)) for module in modules for held in (vars(module), module.__kinds__)]
    tensors = {id(member.value): member.value for member in members if member.kind != MODULE}
    copies = [(tensor, tensor.detach().clone()) for tensor in tensors.values()]
    try:
        yield
    except BaseException:
        for held, before in dicts:
            held.clear()
            held.update(before)
        with ag.no_grad():
            for tensor, values in copies:
                if (tensor.shape, tensor.dtype) != (values.shape, values.dtype):
                    tensor.data = values
                elif not ag.equal(tensor, values):
                    tensor.copy_(values)
        raise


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
        places = [place for holder in holders for place in own_members(holder, *TENSORS)]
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
