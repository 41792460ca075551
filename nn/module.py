"""`Module`: a function together with the tensors that it owns."""

from __future__ import annotations

import contextlib
import reprlib
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import autograd as ag
from autograd.core import modes
from nn import state
from nn.hooks import Hook, call_with_hooks
from nn.members import BUFFER, BUFFERS, MODULE, PARAMETER, UNSAVED_BUFFER, Holder, Registered, walk
from nn.parameter import Parameter

_thread = modes.state


class Module(Holder):
    """The base of layers and models. Assign parameters and submodules in `__init__`, and define `forward`.

    Those kept in a plain list, tuple or dict are found too, unless its name starts with `_`.
    """

    training = True
    _call_hooks: list[Hook]
    _repr_fields: tuple[str, ...] = ()  # the attributes that `extra_repr` prints
    _switching_mode = False  # inside `train`

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        vars(module).update(_member_kinds={}, _call_hooks=[])
        return module

    def __init__(self) -> None:
        """Nothing is left to do, so a subclass that forgets to call this still works."""

    def __copy__(self) -> Self:
        twin = Module.__new__(type(self))
        vars(twin).update(vars(self), _member_kinds=dict(self._member_kinds))
        return twin

    if TYPE_CHECKING:
        forward: Callable[..., Any]

        def __getattr__(self, name: str) -> Any: ...

    else:

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            """The computation. Call the module itself, so that hooks and recording see it."""
            raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _thread.observers:
            with modes.scope(self):
                return call_with_hooks(self, args, kwargs)
        if self._call_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    # Registering

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._member_kinds.get(name)
        if isinstance(value, Parameter):
            self._register_member(name, value, PARAMETER)
        elif isinstance(value, Module) and kind != PARAMETER:
            self._register_member(name, value, MODULE)
        elif kind is None or value is None or (kind in BUFFERS and isinstance(value, ag.Tensor)):
            object.__setattr__(self, name, value)
        elif value is not vars(self)[name]:  # `self.weight -= step` assigns what is already there
            wanted = {PARAMETER: "an nn.Parameter", MODULE: "an nn.Module"}.get(kind, "a tensor")
            raise TypeError(f"{name} is a {kind}: assign {wanted} or None, not {type(value).__name__}")

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._member_kinds.pop(name, None)

    def _register_member(self, name: str, value: Any, kind: str) -> None:
        if self._member_kinds.get(name) != kind:  # a new member comes last, whatever had its name before
            vars(self).pop(name, None)
            self._member_kinds.pop(name, None)
        self._member_kinds[name] = kind
        vars(self)[name] = value

    def _check_member(self, name: str, value: Any, wanted: Any, same_kind: Registered) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {name!r}")
        if value is not None and not isinstance(value, wanted):
            raise TypeError(f"{name!r} must be a {wanted.__name__} or None, not {type(value).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name can neither be empty nor contain a dot: {name!r}")
        if hasattr(self, name) and name not in same_kind:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps the name for one that this module does without."""
        self._check_member(name, param, Parameter, self._parameters)
        self._register_member(name, param, PARAMETER)

    def register_buffer(self, name: str, tensor: ag.Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is state but is not trained. It is in the state dict if `persistent`."""
        tensor = tensor if tensor is None or isinstance(tensor, ag.Tensor) else ag.tensor(tensor)
        self._check_member(name, tensor, ag.Tensor, self._buffers)
        self._register_member(name, tensor, BUFFER if persistent else UNSAVED_BUFFER)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule, or replace the one of that name."""
        self._check_member(name, module, Module, self._modules)
        self._register_member(name, module, MODULE)

    register_module = add_module

    # Private in PyTorch too, but many scripts use them.
    _parameters = property(lambda self: Registered(self, PARAMETER))
    _buffers = property(lambda self: Registered(self, *BUFFERS))
    _modules = property(lambda self: Registered(self, MODULE))

    # Finding

    def _named_members(
        self, kinds: tuple[str, ...], prefix: str, recurse: bool, once: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for name, value, kind, _, _ in walk(self, prefix and prefix + ".", recurse):
            if kind in kinds and not (once and id(value) in seen):
                seen.add(id(value))
                yield name, value

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted name. A shared one comes once."""
        return self._named_members((PARAMETER,), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, ag.Tensor]]:
        """Each buffer with its dotted name."""
        return self._named_members(BUFFERS, prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct submodule with its name, which is like `layers.0` for one in a plain list."""
        return self._named_members((MODULE,), "", recurse=False, once=True)

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module, then every module under it, each with its dotted name."""
        yield prefix, self
        yield from self._named_members((MODULE,), prefix, True, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The tensors to give an optimizer."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[ag.Tensor]:
        """The state that is not trained, such as running statistics."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        """The direct submodules."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module, then every module under it."""
        return (module for _, module in self.named_modules())

    def _find_member(self, target: str, *kinds: str) -> Any:
        found = dict(self._named_members(kinds, "", recurse=True, once=False))
        if target not in found:
            raise AttributeError(f"{type(self).__name__} has no {kinds[0]} {target!r}")
        return found[target]

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        return self._find_member(target, MODULE) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return self._find_member(target, PARAMETER)

    def get_buffer(self, target: str) -> ag.Tensor:
        """The buffer with this dotted name."""
        return self._find_member(target, *BUFFERS)

    # Changing the whole tree

    def train(self, mode: bool = True) -> Self:
        """Switch dropout, batch norm and the like to training, or with `False` to evaluation."""
        if not isinstance(mode, bool):
            raise ValueError(f"train() takes True or False, not {mode!r}")
        if not self._switching_mode:  # modules may refer to each other
            self.training, self._switching_mode = mode, True
            try:
                for child in self.children():
                    child.train(mode)
            finally:
                del self._switching_mode
        return self

    def eval(self) -> Self:
        """Switch to evaluation."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` once on every module, on children before their parent."""
        _apply(self, fn, set())
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze every parameter, or with `False` freeze it."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget every parameter's gradient."""
        for parameter in self.parameters():
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else parameter.grad.detach().zero_()

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Cast floating-point parameters and buffers. The arguments are those of `Tensor.to`."""
        dtype = ag.zeros((), dtype=ag.float32).to(*args, **kwargs).dtype
        if dtype != ag.zeros((), dtype=ag.float64).to(*args, **kwargs).dtype:
            return self  # the arguments name no dtype
        if dtype.kind != "f":
            raise TypeError(f"a module can be cast only to a floating-point dtype, not to {dtype}")
        cast_buffers: dict[int, ag.Tensor] = {}
        for member in walk(self):
            tensor = member.value
            if member.kind == MODULE or tensor.dtype.kind != "f" or tensor.dtype == dtype:
                continue
            if member.kind == PARAMETER:  # stays the same object, which an optimizer may hold
                grad, tensor.grad = tensor.grad, None
                tensor.data = tensor.detach().to(dtype)
                tensor.grad = None if grad is None else grad.detach().to(dtype)
            else:
                member.put(cast_buffers.setdefault(id(tensor), tensor.to(dtype)))
        return self

    def type(self, dst_type: Any) -> Self:
        """Cast to a floating-point dtype."""
        return self.to(dst_type)

    def float(self) -> Self:
        """Cast to float32."""
        return self.to(ag.float32)

    def double(self) -> Self:
        """Cast to float64."""
        return self.to(ag.float64)

    def cpu(self) -> Self:
        """This module, which is on the CPU."""
        return self

    def cuda(self, device: Any = None) -> Self:
        """An error: there is only the CPU."""
        return self.to("cuda")

    # State

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, ag.Tensor]:
        """Parameters and buffers by dotted name. They share the module's memory: deep-copy to keep them."""
        for module in self.modules():
            if hasattr(type(module), "get_extra_state"):
                name = type(module).__name__
                raise NotImplementedError(
                    f"{name}.get_extra_state would be lost: keep that state in a buffer"
                )
        saved = self._named_members((PARAMETER, BUFFER), "", recurse=True, once=False)
        return OrderedDict(
            (prefix + name, tensor if keep_vars else tensor.detach()) for name, tensor in saved
        )

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state.IncompatibleKeys:
        """Copy tensors or arrays in by name. If any does not fit, list them all and change nothing.

        With `strict=False`, missing and unexpected keys are only reported in the result.
        With `assign=True`, the module takes the given tensors in place of its own.
        """
        return state.load(self, state_dict, strict, assign)

    def substituted(
        self, tensors: Mapping[str, Any], tie_weights: bool = True
    ) -> contextlib.AbstractContextManager[None]:
        """Use these tensors in place of the named parameters and buffers, for a `with` block.

        With `tie_weights`, a shared tensor is replaced under all its names.
        """
        return state.substituted(self, tensors, tie_weights)

    # Hooks

    def _add_call_hook(
        self, when: str, function: Callable[..., Any], prepend: bool, with_kwargs: bool = False
    ) -> Hook:
        hook = Hook(self._call_hooks, when, function, with_kwargs)
        self._call_hooks.insert(0 if prepend else len(self._call_hooks), hook)
        return hook

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(module, args)` before `forward`. It may return other arguments."""
        return self._add_call_hook("before forward", hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(module, args, output)` after `forward`. It may return another output."""
        return self._add_call_hook("after forward", hook, prepend, with_kwargs)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Hook:
        """Call `hook(module, grad_output)` as backward reaches the module. It may return other gradients."""
        return self._add_call_hook("before backward", hook, prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Hook:
        """Call `hook(module, grad_input, grad_output)` as backward leaves. It may return a `grad_input`."""
        return self._add_call_hook("after backward", hook, prepend)

    register_backward_hook = register_full_backward_hook

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the brackets."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._repr_fields)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [
            f"({name}): {child!r}" for name, child in self._named_members((MODULE,), "", False, False)
        ]
        if not children and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines + children), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def _apply(module: Module, fn: Callable[[Module], Any], seen: set[int]) -> None:
    seen.add(id(module))
    for child in module.children():
        if id(child) not in seen:
            _apply(child, fn, seen)
    fn(module)
