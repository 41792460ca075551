"""`Module`: a function together with the tensors that it owns.

A subclass may use any name that PyTorch leaves free. So the methods and attributes here and in the layers
have PyTorch's names and roles, and whatever else they need is a function or starts with two underscores.
"""

from __future__ import annotations

import contextlib
import functools
import reprlib
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import autograd as ag
from autograd.core import modes
from nn import state
from nn.foreign import from_pytorch
from nn.hooks import Hook, add_hook, call_with_hooks, hooks_at
from nn.members import (
    BUFFER,
    BUFFERS,
    MODULE,
    PARAMETER,
    UNSAVED_BUFFER,
    Holder,
    IdentitySet,
    Registered,
    Tree,
    register,
    walk,
)
from nn.parameter import Buffer, Parameter
from nn.twins import twin_of

_thread = modes.state


class Module(Holder):
    """The base of layers and models. Assign parameters and submodules in `__init__`, and define `forward`.

    Those kept in a plain list, tuple or dict are found too, unless its name starts with `_`.
    """

    training = True
    call_super_init = False  # whether `__init__` goes on to a second base class
    _version = 1  # goes into a state dict's metadata, for `_load_from_state_dict`
    _compiled_call_impl: Callable[..., Any] | None = None
    __hooks__: list[Hook]
    __shown__: tuple[str, ...] = ()  # the attributes that `extra_repr` prints

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        vars(module).update(__kinds__={}, __hooks__=[])
        return module

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Nothing is left to do, so a subclass that forgets to call this still works."""
        if self.call_super_init:
            super().__init__(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(f"{type(self).__name__}() takes no arguments")

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = from_pytorch(self, state)
        renamed = {} if "__kinds__" in state else {"_member_kinds": "__kinds__", "_call_hooks": "__hooks__"}
        vars(self).update({renamed.get(name, name): value for name, value in state.items()})  # from 0.1.0

    def __copy__(self) -> Self:
        twin = Module.__new__(type(self))
        vars(twin).update(vars(self), __kinds__=dict(self.__kinds__))
        vars(twin).pop("_compiled_call_impl", None)  # which would call this module
        return twin

    def __with_call__(self, call: Callable[..., Any]) -> Self:
        """For `ag.compile`: the same module, with all its state shared, that is called another way."""
        return twin_of(self, call)

    def compile(self, **options: Any) -> None:
        """Have this module's calls compiled from now on. The options are those of `ag.compile`."""
        self._compiled_call_impl = ag.compile(self._call_impl, **options)

    if TYPE_CHECKING:
        forward: Callable[..., Any]

        def __getattr__(self, name: str) -> Any: ...

    else:

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            """The computation. Call the module itself, so that hooks and recording see it."""
            raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(*args, **kwargs)
        if _thread.observers or self.__hooks__ or type(self)._call_impl is not _plain_call:
            return self._call_impl(*args, **kwargs)
        return self.forward(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        if _thread.observers:
            with modes.scope(self):
                return call_with_hooks(self, args, kwargs)
        return call_with_hooks(self, args, kwargs)

    # Registering

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self.__kinds__.get(name)
        if isinstance(value, Parameter) or (kind == PARAMETER and value is None):
            if kind != PARAMETER:
                register(self, name, None, PARAMETER)  # an assignment takes over any name
            self.register_parameter(name, value)
        elif isinstance(value, Module) and kind != PARAMETER:
            register(self, name, value, MODULE)
        elif isinstance(value, Buffer) and kind in (None, *BUFFERS):
            register(self, name, value, BUFFER if value.persistent else UNSAVED_BUFFER)
        elif kind in BUFFERS and (value is None or isinstance(value, ag.Tensor)):
            self.register_buffer(name, value, **({} if kind == BUFFER else {"persistent": False}))
        elif kind is None or value is None:
            object.__setattr__(self, name, value)
        elif value is not vars(self)[name]:  # `self.weight -= step` assigns what is already there
            wanted = {PARAMETER: "an nn.Parameter", MODULE: "an nn.Module"}.get(kind, "a tensor")
            raise TypeError(f"{name} is a {kind}: assign {wanted} or None, not {type(value).__name__}")

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self.__kinds__.pop(name, None)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps the name for one that this module does without."""
        _check_member(self, name, param, Parameter, self._parameters)
        register(self, name, param, PARAMETER)

    def register_buffer(self, name: str, tensor: ag.Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is state but is not trained. It is in the state dict if `persistent`."""
        tensor = tensor if tensor is None or isinstance(tensor, ag.Tensor) else ag.tensor(tensor)
        _check_member(self, name, tensor, ag.Tensor, self._buffers)
        register(self, name, tensor, BUFFER if persistent else UNSAVED_BUFFER)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule, or replace the one of that name."""
        _check_member(self, name, module, Module, self._modules)
        register(self, name, module, MODULE)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    # Private in PyTorch too, but many scripts use them.
    _parameters = property(lambda self: Registered(self, PARAMETER))
    _buffers = property(lambda self: Registered(self, *BUFFERS))
    _modules = property(lambda self: Registered(self, MODULE))

    # Finding

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        below = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else None
        for path, module in [(prefix, self)] if below is None else below:
            for name, value in get_members_fn(module):
                if value is not None and not (remove_duplicate and id(value) in seen):
                    seen.add(id(value))
                    yield f"{path}.{name}" if path else name, value

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted name. A shared one comes once."""
        return self._named_members(_finder(self, PARAMETER), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, ag.Tensor]]:
        """Each buffer with its dotted name."""
        return self._named_members(_finder(self, *BUFFERS), prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct submodule with its name, which is like `layers.0` for one in a plain list."""
        return Module._named_members(self, _finder(self, MODULE), recurse=False)

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module, then every module under it, each with its dotted name. Those in `memo` are skipped."""
        memo = IdentitySet() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        tree = Tree.around(self)
        yield prefix, self
        for name, child, *_ in tree.members(self, MODULE):
            below = child.named_modules(memo, f"{prefix}.{name}" if prefix else name, remove_duplicate)
            yield from tree.enter(child, list, below)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The tensors to give an optimizer."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[ag.Tensor]:
        """The state that is not trained, such as running statistics."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        """The direct submodules."""
        return (child for _, child in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module, then every module under it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        return _find_member(self, target, MODULE) if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module under this dotted name. With `strict`, it must replace one."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule takes a name and a module, not {target!r} and {module!r}")
        places = [member for member in walk(self) if (member.name, member.kind) == (target, MODULE)]
        if places:
            places[0].put(module)
        elif strict:
            raise AttributeError(f"{type(self).__name__} has no module {target!r}")
        else:
            parent, _, name = target.rpartition(".")
            self.get_submodule(parent).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return _find_member(self, target, PARAMETER)

    def get_buffer(self, target: str) -> ag.Tensor:
        """The buffer with this dotted name."""
        return _find_member(self, target, *BUFFERS)

    # Changing the whole tree

    def train(self, mode: bool = True) -> Self:
        """Switch dropout, batch norm and the like to training, or with `False` to evaluation."""
        if not isinstance(mode, bool):
            raise ValueError(f"train() takes True or False, not {mode!r}")
        self.training = mode
        _for_children(self, lambda child: child.train(mode))
        return self

    def eval(self) -> Self:
        """Switch to evaluation."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` once on every module, on children before their parent."""
        tree = Tree.around(self)
        for child in self.children():
            if id(child) not in tree.above and (id(child), id(fn)) not in tree.applied:
                tree.applied[id(child), id(fn)] = child, fn
                tree.enter(child, child.apply, fn)
        Tree(self).enter(self, fn, self)  # to `fn`, this module is a root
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

    def _apply(self, fn: Callable[[ag.Tensor], ag.Tensor], recurse: bool = True) -> Self:
        """Pass every parameter, gradient and buffer through `fn`."""
        if recurse:
            _for_children(self, lambda child: child._apply(fn))
        for member in Tree.around(self).members(self, PARAMETER, *BUFFERS):
            tensor = member.value
            if member.kind != PARAMETER:
                member.put(fn(tensor))
                continue
            with ag.no_grad():
                values, grad = fn(tensor), None if tensor.grad is None else fn(tensor.grad)
            if values is not tensor:  # a parameter stays the same object, which an optimizer may hold
                tensor.grad = None
                tensor.data = values
            if grad is not tensor.grad:
                tensor.grad = grad
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Cast floating-point parameters and buffers. The arguments are those of `Tensor.to`."""
        dtype = ag.zeros((), dtype=ag.float32).to(*args, **kwargs).dtype
        if dtype != ag.zeros((), dtype=ag.float64).to(*args, **kwargs).dtype:
            return self._apply(lambda tensor: tensor)  # the arguments name no dtype
        return self._apply(_cast_to(dtype))

    def type(self, dst_type: Any) -> Self:
        """Cast to a floating-point dtype."""
        return self._apply(_cast_to(ag.zeros(()).to(dst_type).dtype))

    def float(self) -> Self:
        """Cast to float32."""
        return self._apply(_cast_to(ag.float32))

    def double(self) -> Self:
        """Cast to float64."""
        return self._apply(_cast_to(ag.float64))

    def half(self) -> Self:
        """Cast to float32, which stands in for half precision."""
        return self.float()

    bfloat16 = half

    def share_memory(self) -> Self:
        """Move all parameters and buffers to memory that the processes of `multiprocessing` share."""
        return self._apply(ag.Tensor.share_memory_)

    def cpu(self) -> Self:
        """This module, which is on the CPU."""
        return self._apply(lambda tensor: tensor)

    def cuda(self, device: Any = None) -> Self:
        """An error: there is only the CPU."""
        return self.to("cuda")

    # State

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and buffers by dotted name. They share the module's memory: deep-copy to keep them."""
        return state.save(self, destination, prefix, keep_vars)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Add this module's own state, without its children's."""
        for name, tensor, *_ in state.saved_members(self):
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + state.EXTRA_STATE] = self.get_extra_state()

    def get_extra_state(self) -> Any:
        """Define this, and `set_extra_state`, to keep more than tensors in the state dict."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define set_extra_state()")

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state.IncompatibleKeys:
        """Copy tensors or arrays in by name. If any does not fit, list them all and change nothing.

        With `strict=False`, missing and unexpected keys are only reported in the result.
        With `assign=True`, the module takes the given tensors in place of its own.
        """
        return state.load(self, state_dict, strict, assign)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own state, without its children's, and add what does not fit to the lists."""
        for hook in hooks_at(self, "before loading"):
            reports = missing_keys, unexpected_keys, error_msgs
            hook.function(self, state_dict, prefix, local_metadata, strict, *reports)
        error_msgs += state.load_own(self, state_dict, prefix, local_metadata)
        has_extra = type(self).set_extra_state is not Module.set_extra_state
        if has_extra and prefix + state.EXTRA_STATE in state_dict:
            self.set_extra_state(state_dict[prefix + state.EXTRA_STATE])
        if strict:
            missing, unexpected = state.compare_keys(self, state_dict, prefix, has_extra)
            missing_keys += missing
            unexpected_keys += unexpected

    def substituted(
        self, tensors: Mapping[str, Any], tie_weights: bool = True
    ) -> contextlib.AbstractContextManager[None]:
        """Use these tensors in place of the named parameters and buffers, for a `with` block.

        With `tie_weights`, a shared tensor is replaced under all its names.
        """
        return state.substituted(self, tensors, tie_weights)

    __substituted__ = substituted  # what `functional_call` uses

    # Hooks

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(module, args)` before `forward`. It may return other arguments."""
        return add_hook(self, "before forward", hook, prepend, with_kwargs)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Hook:
        """Call `hook(module, args, output)` after `forward`. It may return another output.

        With `always_call`, it is called after an error too.
        """
        added = add_hook(self, "after forward", hook, prepend, with_kwargs)
        added.always_call = always_call
        return added

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Hook:
        """Call `hook(module, grad_output)` as backward reaches the module. It may return other gradients."""
        return add_hook(self, "before backward", hook, prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Hook:
        """Call `hook(module, grad_input, grad_output)` as backward leaves. It may return a `grad_input`."""
        return add_hook(self, "after backward", hook, prepend)

    register_backward_hook = register_full_backward_hook

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, prefix, keep_vars)` before the module's state is collected."""
        return add_hook(self, "before saving", hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, state_dict, prefix, local_metadata)` afterwards. It may change the dict."""
        return add_hook(self, "after saving", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook` before loading, with the module and the arguments of `_load_from_state_dict`."""
        return add_hook(self, "before loading", hook)

    def _register_load_state_dict_pre_hook(self, hook: Callable[..., Any], with_module: bool = False) -> Hook:
        return add_hook(
            self, "before loading", hook if with_module else functools.partial(_skip_module, hook)
        )

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, incompatible_keys)` once the module has loaded. It may change both lists."""
        return add_hook(self, "after loading", hook)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the brackets."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__shown__)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [f"({name}): {child!r}" for name, child in _finder(self, MODULE)(self)]
        if not children and len(lines) <= 1:
            return f"{self._get_name()}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines + children), "  ")
        return f"{self._get_name()}(\n{body}\n)"


_plain_call = Module._call_impl


def _check_member(module: Module, name: str, value: Any, wanted: Any, same_kind: Registered) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {name!r}")
    if value is not None and not isinstance(value, wanted):
        raise TypeError(f"{name!r} must be a {wanted.__name__} or None, not {type(value).__name__}")
    if not name or "." in name:
        raise KeyError(f"a name can neither be empty nor contain a dot: {name!r}")
    if hasattr(module, name) and name not in same_kind:
        raise KeyError(f"{type(module).__name__} already has an attribute {name!r}")


def _finder(root: Module, *kinds: str) -> Callable[[Module], list[tuple[str, Any]]]:
    """A function from any module under `root` to the names and values of its own members."""
    tree = Tree.around(root)
    return lambda module: [member[:2] for member in tree.members(module, *kinds)]


def _find_member(root: Module, target: str, *kinds: str) -> Any:
    for member in walk(root):
        if member.name == target and member.kind in kinds:
            return member.value
    raise AttributeError(f"{type(root).__name__} has no {kinds[0]} {target!r}")


def _for_children(module: Module, visit: Callable[[Module], Any]) -> None:
    tree = Tree.around(module)
    for child in module.children():
        if id(child) not in tree.above:
            tree.enter(child, visit, child)


def _cast_to(dtype: Any) -> Callable[[ag.Tensor], ag.Tensor]:
    """A function that casts floating-point tensors, and gives one result for a tensor that is shared."""
    if dtype.kind not in "fc":
        raise TypeError(f"a module can be cast only to a floating-point or complex dtype, not to {dtype}")
    done: dict[int, tuple[ag.Tensor, ag.Tensor]] = {}  # with the original, so that its id stays its own

    def cast(tensor: ag.Tensor) -> ag.Tensor:
        if tensor.dtype.kind not in ("f", dtype.kind) or tensor.dtype == dtype:
            return tensor
        return done.setdefault(id(tensor), (tensor, tensor.to(dtype)))[1]

    return cast


def _skip_module(hook: Callable[..., Any], module: Module, *args: Any) -> Any:
    return hook(*args)
