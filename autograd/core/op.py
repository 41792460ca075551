"""The op record: a pure function of arrays, and a derivative rule for each input.

    exp = elementwise("exp", np.exp, lambda grad, out: grad * out, floating=True)

A rule's parameter names say what it needs, and only that is saved: an input or output by its name, an input's
shape as `<input>_shape`, or a setting. The engine does every other chore, once, here and in `backward.py`.
"""

from __future__ import annotations

import enum
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core.facts import NO_FACTS, Facts
from autograd.core.modes import quiet, state
from autograd.core.node import Node
from autograd.core.operands import highest_level, prepare, ready_arrays
from autograd.core.rules import Rule
from autograd.core.tensor_base import Memory, TensorBase, ValueBase, copied, wrap
from autograd.core.unrolling import unrolled
from autograd.core.views.links import link_view
from autograd.core.views.strides import follow_operands
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.dispatch import SMALL, Dispatcher, Planner, no_plan


class OpError(RuntimeError, ValueError):
    """An op was given inputs that it cannot work on."""


class Kind(enum.Enum):
    """What an op is, mathematically. Forward mode, `vmap` and marks follow from it."""

    ELEMENTWISE = "each output element depends on the same element of the inputs, which broadcast"
    MOVES = "linear, and only copies or adds up elements"
    LINEAR = "linear in all its inputs together"
    MULTILINEAR = "linear in each input while the others stay fixed"
    GENERAL = "anything else"


_Keep = Callable[[TensorBase], object]  # what a node saves of a tensor
_TRACKED = (TensorBase, ValueBase)
# What `forward` takes as it is. An elementwise op takes numbers too.
_ARRAY_TYPES = frozenset({np.ndarray, type(None)})
_NUMBER_TYPES = frozenset({bool, int, float, *(np.dtype(code).type for code in "?bhilqBHILQefd")})


class Op:
    """A differentiable operation. Arrays go by position, settings by keyword.

    Args:
        name: what errors and drawings call it.
        reference: computes arrays from arrays, in NumPy. Its result shares no memory with an input, unless it
            is a view.
        rules: for each input, `rule(grad, *needs)`, or None if it has no gradient. A rule returns a new array
            or a view of `grad`, and uses only operators and ops, so that it also runs on tensors. An
            input whose parameter defaults to None is not insisted on: it is None if it has been overwritten.
        joint: in place of `rules`, `joint(grad, wanted, *needs)` gives all the inputs' gradients at once.
        inputs: the inputs' names, by default the positional parameters of `reference`. A last name such as
            `*xs` takes all that remain, and a rule gets them as the tuple `xs`.
        outputs: the outputs' names. If there are several, `reference` returns a tuple.
        differentiable: how many outputs, from the first on, have a gradient. The rest are by-products. If it
            is more than one, `grad` is a dict from positions to gradients.
        constants: inputs such as masks and indices, which keep their dtype. Those whose rule is None are.
        kind: see `Kind`.
        floating: integers become floats first.
        selects: some input elements may play no part in the result. See `marks.py`.
        view: the result is a view of the one input.
        overwrites_grad: the rule may change `grad` in place if it is an array.
        batch: `batch(batched, *inputs, **settings)` is the op over a leading dimension of the inputs that
            `batched` flags. If it is missing or returns NotImplemented, `vmap` loops.
        generated: kernels for the value and the gradients are generated from the reference and the rules.
        plan: in place of that, a planner of kernels that are written by hand. See `kernels/dispatch.py`.
        formula: beside a plan, what a compiled call may fuse in its place. See there too.
        smallest: the fewest elements, in all operands together, that are worth a kernel.
        takes_complex: its reference and rules are right for complex inputs too, as those of `Kind.MOVES` are.
            Otherwise its `complex_form` runs in its place, or it refuses them. See `ops/complex_forms.py`.
        facts: what drawings, diagnosis and the profiler may use. See `facts.py`.
    """

    unrolls = True  # `apply` and `contributions` are written out for it, for speed; see `unrolling.py`
    takes_marks = False  # its rule gets the gradient's mark as `mark`, and applies it itself
    definition: Callable[..., Any] | None = None  # see `fused.py`
    takes_complex = False
    complex_form: Callable[..., Any] | None = None
    reinterprets = False  # it is a view of the same bytes as another dtype, and its rule undoes it
    push: Callable[..., list[Any]] | None = None  # a forward rule that a `Function` was given

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any],
        *rules: Callable[..., Any] | None,
        joint: Callable[..., Any] | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] = ("out",),
        differentiable: int = 1,
        constants: Sequence[str] = (),
        kind: Kind = Kind.GENERAL,
        floating: bool = False,
        selects: bool = False,
        view: bool = False,
        overwrites_grad: bool = False,
        batch: Callable[..., Any] | None = None,
        generated: bool = False,
        plan: Planner | None = None,
        formula: Callable[..., Any] | None = None,
        smallest: int = SMALL,
        takes_complex: bool = False,
        facts: Facts = NO_FACTS,
    ) -> None:
        self.name, self.reference, self.kind, self.batch = name, reference, kind, batch
        self.generated, self.smallest, self.facts = generated, smallest, facts
        self.forward: Any = reference  # a `Dispatcher`, unless it only takes a view
        if not (view or isinstance(reference, Dispatcher)):
            planner, least = (plan, smallest) if generated or plan else (no_plan, sys.maxsize)
            self.forward = Dispatcher(reference, planner, least, formula)
        self.is_elementwise = self.applies_marks = kind is Kind.ELEMENTWISE  # see `marks.py`
        self.generates_rules = generated and kind is not Kind.MOVES  # what a sum gives back is only a view
        self.floating, self.selects = floating, selects
        self.takes_complex = self.takes_complex or takes_complex or kind is Kind.MOVES
        self.view, self.overwrites_grad = view, overwrites_grad
        self.rules = tuple(rule and Rule(rule) for rule in rules)
        self.joint = joint and Rule(joint, given=2)
        self.differentiable = differentiable if joint or any(rules) else 0
        self.defaults: dict[str, Any] = getattr(reference, "__kwdefaults__", None) or {}

        names = _positional_names(reference) if inputs is None else inputs
        self.variadic = names[-1].startswith("*")
        self.inputs, self.outputs = tuple(name.lstrip("*") for name in names), tuple(outputs)
        self.constants = set(constants)
        if any(rules):
            self.constants |= set(self.inputs) - {
                name for name, rule in zip(self.inputs, rules, strict=False) if rule
            }
        self._promoted = tuple(name not in self.constants for name in self.inputs)
        self._raw_types = _ARRAY_TYPES | _NUMBER_TYPES if kind is Kind.ELEMENTWISE else _ARRAY_TYPES
        self._needs: dict[int, list[tuple[str, str, Any]]] = {}
        if self.unrolls and self.differentiable <= 1:
            self.apply = unrolled(self, "apply")  # type: ignore[method-assign]
            if type(self).contributions is Op.contributions:
                self.contributions = unrolled(self, "contributions")  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __call__(self, *inputs: Any, **settings: Any) -> Any:
        """Arrays give an array, and tensors a tensor. So one rule serves derivatives of any order."""
        raw = self._raw_types
        for x in inputs:
            if type(x) not in raw:
                return self._call_on_others(inputs, settings)
        return self.forward(*inputs, **settings) if self.view else self.forward.call(inputs, settings)

    def _call_on_others(self, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Any:
        arrays = []
        for x in inputs:
            if isinstance(x, _TRACKED):
                return self.apply(*inputs, **settings)
            if type(x) is Symbol:
                if not (self.generated or self.view):
                    raise Untraceable(f"{self.name} is not generated")
                return self.reference(*inputs, **settings)
            arrays.append(x if type(x) in self._raw_types else np.asarray(x))
        return self.forward(*arrays, **settings)

    def apply(self, *inputs: Any, **settings: Any) -> Any:
        """Run the op on tensors, arrays, lists or numbers, add it to the graph, and return tensors."""
        tensors: Sequence[Any] = inputs
        arrays = ready_arrays(inputs, self.promoted(len(inputs)) if self.constants else None)
        if arrays is None:
            tensors = quiet().run(prepare, self, inputs)
            for x in () if self.takes_complex else tensors:
                if x is not None and x._data.dtype.kind == "c":
                    return self._on_complex(tensors, settings)
            if (level := highest_level(tensors)) is not None:
                result = level.apply(self, tensors, settings)
                return self._laid_out(result, tensors, settings)
            arrays = [x if x is None else x._data for x in tensors]

        observers = state.observers
        for observer in observers:
            observer.before(self)
        try:
            result = quiet().run(self.forward, *arrays, **settings)
        except (ValueError, IndexError, TypeError) as error:
            raise self.explain(error, tensors) from None
        if type(result) is tuple:
            outputs = result = tuple([wrap(np.asarray(array)) for array in result])
        else:
            result = wrap(np.asarray(result), None, tensors[0]._memory if self.view else None)
            outputs = (result,)

        node = None
        if self.differentiable and state.grad_enabled:
            parents = tuple([x if x is None else x._node for x in tensors])
            node = self.track(tensors, outputs, parents, settings, _keep_array)
            if self.differentiable == 1:
                outputs[0]._node = node
            elif node is not None:
                for output, place in zip(outputs, self.output_nodes(node, outputs), strict=False):
                    output._node = place
        if observers:
            for observer in reversed(observers):
                observer.after(self, tuple(tensors), settings, outputs, node)
        return self._laid_out(result, tensors, settings)

    def _on_complex(self, inputs: Sequence[Any], settings: dict[str, Any]) -> Any:
        if self.complex_form is None:
            raise self.explain(TypeError("it takes no complex numbers: use .real, .imag or .abs()"), inputs)
        return self.complex_form(*inputs, **settings)

    def _laid_out(self, result: Any, inputs: Sequence[Any], settings: dict[str, Any]) -> Any:
        """The result, which knows if it is a view, or takes the order of a transposed operand."""
        if self.view:
            return link_view(result, inputs[0], self, settings)
        if self.is_elementwise:
            for x in inputs:
                if x is not None and x._reordered:
                    return follow_operands(result, inputs)
        return result

    def track(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        parents: tuple[Any, ...],
        settings: dict[str, Any],
        keep: _Keep,
    ) -> Node | None:
        """The node for one use of the op, holding what the wanted rules need; None if none is wanted."""
        if self.constants:
            flags = self.promoted(len(parents))
            for i, parent in enumerate(parents):
                if parent is not None and not flags[i]:
                    parents = (*parents[:i], None, *parents[i + 1 :])
        wanted, bit, shift = 0, 1, 0 if self.joint else 1  # a joint rule needs the same, whatever is wanted
        for parent in parents:
            if parent is not None:
                wanted |= bit
            bit <<= shift
        first = outputs[0]._data if outputs[0]._level is None else outputs[0]
        if not wanted or (first.dtype.kind not in "fc" and self.differentiable == 1):
            return None

        saved: dict[str, Any] = {}
        checks: list[tuple[Memory, int]] = []
        for name, source, place in self._needs.get(wanted) or self.needs(wanted):
            if source == "setting":
                saved[name] = settings[name] if name in settings else self.defaults[name]
            elif type(place) is slice:
                saved[name] = _save_each(inputs[place], source, keep, checks)
            elif (x := outputs[place] if source == "output" else inputs[place]) is None:
                saved[name] = None
            elif source == "shape":
                saved[name] = x._data.shape if x._level is None else x.shape
            else:
                checks.append((x._memory, x._memory.version))
                saved[name] = keep(x)
        return Node(self, parents, saved, checks or None, first.shape, first.dtype)

    def needs(self, wanted: int) -> list[tuple[str, str, Any]]:
        """What the rules of the inputs whose bits are set need, as (name, source, place) triples."""
        if wanted not in self._needs:
            rules = [rule for i, rule in enumerate(self.rules) if rule and wanted >> i & 1]
            names = dict.fromkeys(
                name for rule in ([self.joint] if self.joint else rules) for name in rule.needs
            )
            self._needs[wanted] = [(name, *self.locate(name)) for name in names]
        return self._needs[wanted]

    def locate(self, name: str) -> tuple[str, Any]:
        """Where a rule's parameter comes from."""
        if name in self.outputs:
            return "output", self.outputs.index(name)
        stem = name if name in self.inputs else name.removesuffix("_shape")
        if stem not in self.inputs:
            return "setting", None
        i = self.inputs.index(stem)
        place = slice(i, None) if self.variadic and stem == self.inputs[-1] else i
        return "input" if stem == name else "shape", place

    def promoted(self, count: int) -> tuple[bool, ...]:
        """For each of `count` inputs, whether it is not a constant."""
        flags = self._promoted
        return flags if count <= len(flags) else flags + flags[-1:] * (count - len(flags))

    def output_nodes(self, node: Node, outputs: Sequence[Any]) -> list[Node | None]:
        """The nodes of the differentiable outputs. If there are several, each feeds the op's own node."""
        if self.differentiable == 1:
            return [node]
        return [output_node(node, i, out) for i, out in enumerate(outputs[: self.differentiable])]

    def contributions(self, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
        """Run the rules: what each input gets of the output's gradient, before undoing broadcasts."""
        if self.joint:
            return self.joint.function(
                grad, [parent is not None for parent in parents], *self.joint.pick(saved)
            )
        return [
            None if parent is None else self.rules[i].run(grad, saved)  # type: ignore[union-attr]
            for i, parent in enumerate(parents)
        ]

    def explain(self, error: Exception, inputs: Sequence[Any]) -> Exception:
        """The same complaint, naming the op and the shapes."""
        shapes = ", ".join(str(x.shape) for x in inputs[:8] if x is not None) + ", ..." * (len(inputs) > 8)
        message = f"{self.name} of shapes {shapes}: {str(error).strip().removeprefix(self.name + ': ')}"
        return IndexError(message) if isinstance(error, IndexError) else OpError(message)


def _positional_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return ["*" * (p.kind is p.VAR_POSITIONAL) + p.name for p in parameters if p.kind < p.KEYWORD_ONLY]


def _keep_array(tensor: TensorBase) -> np.ndarray:
    return copied(tensor._data) if tensor._memory.borrowed else tensor._data


def _save_each(
    tensors: Sequence[TensorBase], source: str, keep: _Keep, checks: list[tuple[Memory, int]]
) -> tuple[object, ...]:
    if source == "shape":
        return tuple([x.shape for x in tensors])
    checks += [(x._memory, x._memory.version) for x in tensors]
    return tuple(map(keep, tensors))


# Hands the gradient of one output of several to the op that made them all.
output = Op("output", lambda x, *, position: x, lambda grad, position: {position: grad})


def output_node(node: Node, position: int, value: TensorBase) -> Node | None:
    """A node for one output of an op that has several differentiable ones."""
    if value.dtype.kind not in "fc":
        return None
    return Node(output, (node,), {"position": position}, None, value.shape, value.dtype)
