"""`Op.apply` and `Op.contributions`, written out for one record. Those are the ones to read.

Their chores would cost more than the arithmetic of a small tensor. Here the loops over inputs and needs are
unrolled, and what only the record decides is decided once. This `apply` takes plain float tensors of one
dtype that nobody observes, and leaves all else to `Op.apply`. `print(apply_source(ops.mul))` shows one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core.dtypes import float32, float64
from autograd.core.modes import quiet, state
from autograd.core.node import Node
from autograd.core.tensor_base import Memory, TensorBase, copied, current, wrap
from autograd.core.views.links import link_view
from autograd.core.views.strides import follow_operands

if TYPE_CHECKING:
    from autograd.core.op import Op

_LONGEST_LIST = 8  # of inputs to an op such as `cat`; a longer one takes the general way

# In these, `x` is a tensor, `a` its array, and `p` its node. Inputs are numbered, and outputs are named.
_APPLY = """
def apply(*inputs, **settings):
    if len(inputs) != {count}:
        return for_count(len(inputs))(*inputs, **settings)
    if state.observers:
        return general(op, *inputs, **settings)
    {tensors}, = inputs{reading}
    dtype = {dtype}
    if {is_unusual}:
        return general(op, *inputs, **settings)
    try:
        {results} = {computing}
    except (ValueError, IndexError, TypeError) as error:
        raise op.explain(error, present({tensors})) from None
    if type(a{first}) is tuple:  # of outputs that the record does not name
        return general(op, *inputs, **settings){wrapping}{tracking}
    return {returned}
"""
_READ = """
    if not isinstance(x{i}, TensorBase) or x{i}._view is not None or x{i}._level is not None:
        if (x{i} := plain_tensor(x{i}, {peers})) is None:
            return general(op, *inputs, **settings)
    a{i} = x{i}._data"""
_WRAP = """
    a{i} = asarray(a{i})
    x{i} = wrap(a{i}, None, {memory})"""
_TRACK = """
    {parents}, = {nodes},
    if ({is_wanted}) and state.grad_enabled and ((own := a{out}.dtype) is dtype or own.kind in "fc"):
        saved, checks = {{}}, []{saving}
        x{out}._node = Node(op, ({parents},), saved, checks or None, a{out}.shape, own)"""
_SAVE = """
        if {is_wanted}:
            saved["{name}"] = {value}"""
_CHECK = """
            if a{i} is not None:
                checks.append((x{i}._memory, x{i}._memory.version))"""
_CONTRIBUTIONS = """
def contributions(grad, saved, parents):
    if len(parents) != {count}:
        return for_count(len(parents))(grad, saved, parents)
    {parents}, = parents
    return {parts}
"""
_VALUES = {
    "input": "copied(a{i}) if x{i}._memory.borrowed else a{i}",
    "output": "a{i}",
    "shape": "None if a{i} is None else a{i}.shape",
    "setting": 'settings["{name}"] if "{name}" in settings else op.defaults["{name}"]',
}


def apply_source(op: Op, count: int = 0) -> str:
    """The op's own `apply`, for `count` inputs. By default that is one for each of their names."""
    inputs = range(count or len(op.inputs))
    promoted = [i for i in inputs if op.promoted(len(inputs))[i]]
    outputs = [f"_{name}" for name in op.outputs]
    tensors, arrays = _listed("x{}", inputs), _listed("a{}", inputs)
    peers = f"({_listed('x{}', promoted)},)"
    is_unusual = ["(dtype is not float32 and dtype is not float64)"] * bool(promoted)
    is_unusual += [f"(a{i} is not None and a{i}.dtype is not dtype)" for i in promoted[1:]]

    returned = _listed("x{}", outputs)
    if op.view:
        returned = f"link_view({returned}, x0, op, settings)"
    elif op.is_elementwise:
        is_reordered = _listed("x{}._reordered", inputs, " or ")
        returned = f"follow_operands({returned}, present({tensors})) if {is_reordered} else {returned}"
    if op.view:  # which does no arithmetic, and so cannot warn
        computing = f"op.forward({arrays}, **settings)"
    else:
        computing = f"quiet().run(op.forward.call, ({arrays},), settings)"
    return _APPLY.format(
        count=len(inputs),
        tensors=tensors,
        reading="".join(_READ.format(i=i, peers=peers if i in promoted else "()") for i in inputs),
        dtype=f"None if a{promoted[0]} is None else a{promoted[0]}.dtype" if promoted else None,
        is_unusual=" or ".join(is_unusual) or "False",
        results=_listed("a{}", outputs),
        computing=computing,
        first=outputs[0],
        wrapping="".join(_WRAP.format(i=i, memory="x0._memory" if op.view else None) for i in outputs),
        tracking=_tracking(op, inputs, promoted) if op.differentiable and promoted else "",
        returned=returned,
    )


def contributions_source(op: Op, count: int = 0) -> str:
    """The op's own `contributions`."""
    inputs = range(count or len(op.inputs))
    if op.joint:
        wanted, needs = _listed("p{} is not None", inputs), _listed('saved["{}"]', op.joint.needs)
        parts = f"op.joint.function(grad, [{wanted}], {needs})"
    else:
        each = ["None"] * len(inputs)
        for i, rule in enumerate(op.rules):
            if rule:
                needs = _listed('saved["{}"]', rule.needs)
                each[i] = f"None if p{i} is None else rule{i}(grad, {needs})"
        parts = f"[{', '.join(each)}]"
    return _CONTRIBUTIONS.format(count=len(inputs), parents=_listed("p{}", inputs), parts=parts)


def _listed(template: str, items: Sequence[object], between: str = ", ") -> str:
    return between.join(map(template.format, items))


def _tracking(op: Op, inputs: range, promoted: Sequence[int]) -> str:
    return _TRACK.format(
        parents=_listed("p{}", inputs),
        nodes=", ".join(f"x{i}._node" if i in promoted else "None" for i in inputs),
        is_wanted=_listed("p{} is not None", promoted, " or "),
        saving="".join(_saving(op, inputs, promoted)),
        out=f"_{op.outputs[0]}",
    )


def _saving(op: Op, inputs: range, promoted: Sequence[int]) -> Iterator[str]:
    for need in op.needs(sum(1 << i for i in promoted)):
        name, source, place = need
        users = [i for i in promoted if need in op.needs(1 << i)]
        is_wanted = "True" if users == promoted else _listed("p{} is not None", users, " or ")
        is_list = type(place) is slice
        places = inputs[place] if is_list else [f"_{name}" if source == "output" else place]
        value = "".join(_VALUES[source].format(i=i, name=name) + "," * is_list for i in places)
        yield _SAVE.format(is_wanted=is_wanted, name=name, value=value)
        if source in ("input", "output"):
            yield from (_CHECK.format(i=i) for i in places)


_ABSENT = TensorBase()  # stands for an input that is None
vars(_ABSENT).update(_data=None, _node=None, _memory=Memory())


def _present(*tensors: TensorBase) -> list[TensorBase]:
    return [x for x in tensors if x is not _ABSENT]


def _plain_tensor(x: object, peers: Sequence[object]) -> TensorBase | None:
    """An input as an up-to-date tensor outside any transform, or None. A number takes its peers' dtype."""
    if type(x) is float or type(x) is int:
        for peer in peers:
            if isinstance(peer, TensorBase) and peer is not _ABSENT:
                dtype = peer._data.dtype
                return _constant(x, x or repr(x), dtype) if dtype.kind == "f" and -1e38 < x < 1e38 else None
    elif isinstance(x, TensorBase):
        return x if current(x)._level is None else None
    return _ABSENT if x is None else None


@functools.lru_cache(256)
def _constant(number: float, _telling_zeros_apart: object, dtype: np.dtype) -> TensorBase:
    return wrap(np.array(number, dtype))


_NAMES = {
    **{x.__name__: x for x in (Node, TensorBase, follow_operands, link_view, np.asarray, wrap)},
    **{"copied": copied, "plain_tensor": _plain_tensor, "present": _present, "quiet": quiet, "state": state},
    **{"float32": float32, "float64": float64},
}
_UNTIL_WRITTEN = compile("lambda *inputs, **settings: written()(*inputs, **settings)", __file__, "eval")


def unrolled(op: Op, method: str, count: int = 0) -> Callable[..., Any]:
    """The op's own method. Its first call writes its code, so an op that is never used costs nothing."""
    general = getattr(type(op), method)

    def for_count(other: int) -> Callable[..., Any]:
        is_short_list = op.variadic and len(op.inputs) < other <= _LONGEST_LIST
        return unrolled(op, method, other) if is_short_list else functools.partial(general, op)

    def written() -> FunctionType:
        source = apply_source(op, count) if method == "apply" else contributions_source(op, count)
        names.update({f"rule{i}": rule.function for i, rule in enumerate(op.rules) if rule})
        names.update(_NAMES, op=op, general=general, for_count=functools.lru_cache(16)(for_count))
        exec(compile(source, f"{__file__}, for {op.name}", "exec"), names)
        function.__code__ = names[method].__code__  # in place, since operators hold on to the function
        return function

    names: dict[str, Any] = {"__name__": __name__, "written": written}
    function: FunctionType = eval(_UNTIL_WRITTEN, names)
    return function
