"""Write docs/reference.md, and the stub of the elementwise methods: `python docs/reference.py`."""

import enum
import functools
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import autograd as ag
import nn
from autograd.functions import elementwise, elementwise_methods
from nn.data.derived import derived

PAGE = Path(__file__).with_suffix(".md")
STUB = Path(elementwise_methods.__file__).with_suffix(".pyi")
MODULES = [
    *("autograd", "autograd.fft", "autograd.func", "autograd.linalg", "autograd.special", "autograd.viz"),
    *("autograd.onnx", "autograd.serialization", "autograd.sparse"),
    *("autograd.amp", "autograd.functional"),
    *("nn", "nn.functional", "nn.init", "nn.utils", "nn.utils.rnn", "nn.models"),
    *("nn.utils.parametrize", "nn.utils.parametrizations"),
    *("nn.distributions", "nn.distributions.constraints", "nn.detection"),
    *("nn.data", "nn.data.augment", "nn.data.datasets", "nn.data.transforms"),
    *("nn.data.transforms.functional", "nn.training", "nn.parallel"),
    *("optim", "optim.lr_scheduler"),
]
USUAL_NAMES = {"autograd": "ag", "nn.functional": "F"}
UNDOCUMENTED = "UNDOCUMENTED"
PREFACE = """# API reference

Made from the docstrings by `python docs/reference.py`. `ag` is `autograd`, and `F` is `nn.functional`.
Each entry starts with its full name, so search for `ag.sum(` or `nn.Conv2d(`. A class lists only what it
adds to its bases. [Differences from PyTorch](pytorch.md) have a page of their own."""


def is_ours(thing: Any) -> bool:
    """Whether it is a class or a function of this project, and not a constant or a module."""
    defined = inspect.isclass(thing) or inspect.isfunction(thing)
    return defined and thing.__module__.partition(".")[0] in MODULES


def public_names(module: Any) -> list[str]:
    """`__all__`, or else what the module defines; in alphabetical order."""
    own = [
        name for name, thing in vars(module).items() if is_ours(thing) and thing.__module__ == module.__name__
    ]
    names = getattr(module, "__all__", own)
    return sorted((name for name in names if not name.startswith("_")), key=lambda name: (name.lower(), name))


def signature(thing: Any, is_method: bool = False) -> str:
    """The parameters and their defaults, without annotations."""
    if isinstance(thing, property | functools.cached_property | derived | enum.EnumType):
        return ""
    if inspect.isclass(thing) and issubclass(thing, Exception | list) and not is_ours(thing.__init__):
        return ""
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()
    ]
    text = str(inspect.Signature(parameters[is_method:]))
    return re.sub(r"<(?:function|class) '?(?:[\w.]+\.)?(\w+)[^>]*>|<([\w.]+): [^>]*>", r"\1\2", text)


def entry(name: str, parameters: str, docstring: str | None) -> str:
    """One item of a list. The items under a docstring's `Args:` become a list of their own."""
    text = inspect.cleandoc(docstring or UNDOCUMENTED)
    text = re.sub(r"^    (\w[\w, ]*): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    return f"- **`{name}{parameters}`**: " + textwrap.indent(text, "  ").lstrip()


def members(cls: type, listed: dict[Any, str]) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that a class adds to its listed bases, or describes anew."""
    bases = [base for base in cls.__mro__[1:] if base in listed or not is_ours(base)]
    for name, member in inspect.getmembers(cls, lambda it: inspect.isroutine(it) or isinstance(it, property)):
        inherited = any(hasattr(base, name) for base in bases)
        overrides = name in vars(cls) and member.__doc__
        if not name.startswith("_") and (overrides or not inherited):
            yield name, member


def class_entries(cls: type, listed: dict[Any, str]) -> Iterator[str]:
    """A class's members. Those that only repeat a function or another method are just named."""
    functions, in_place = [], []
    for name, member in members(cls, listed):
        if (member.__doc__ or "").startswith(f"`{name[:-1]}` in place"):
            in_place.append(f"`{name}`")
        elif getattr(ag, name, None) in (member, inspect.unwrap(member)):
            functions.append(f"`{name}`")
        elif not (member in listed and isinstance(inspect.getattr_static(cls, name), staticmethod)):
            takes_self = inspect.isfunction(inspect.getattr_static(cls, name))
            yield entry(f"{cls.__name__}.{name}", signature(member, takes_self), inspect.getdoc(member))
    call = signature(cls.forward, is_method=True) if issubclass(cls, nn.Module) else ""
    if "," in call and not call.startswith("(*"):
        yield f"- Called with `{call}`."
    if functions:
        yield f"- Functions of `ag` that are methods too: {', '.join(functions)}."
    if in_place:
        yield f"- In-place forms, which return the tensor: {', '.join(in_place)}."


def module_entries(path: str, things: dict[str, Any], listed: dict[Any, str]) -> Iterator[str]:
    """A module's classes and functions, then its constants."""
    constants = []
    for name, thing in things.items():
        full_name = f"{short(path)}.{name}"
        if not is_ours(thing):
            constants += [f"`{full_name}`"] * (getattr(thing, "__name__", None) not in MODULES)
        elif listed[thing] != full_name:
            yield f"- **`{full_name}()`**: See `{listed[thing]}`."
        elif thing in (ag.Tensor, ag.Value):
            yield f"- **`{full_name}()`**: See [{name}](#{name.lower()})."
        elif inspect.isfunction(thing):
            yield entry(full_name, signature(thing), thing.__doc__)
        else:
            yield entry(full_name, signature(thing), thing.__doc__)
            yield from (textwrap.indent(item, "  ") for item in class_entries(thing, listed))
    if constants:
        yield f"\nOther names: {', '.join(constants)}."


def short(path: str) -> str:
    """A module's name as programs write it."""
    return re.sub("|".join(USUAL_NAMES), lambda match: USUAL_NAMES[match[0]], path)


def reference() -> str:
    """The whole page."""
    modules = {path: importlib.import_module(path) for path in MODULES}
    contents = {path: {name: getattr(it, name) for name in public_names(it)} for path, it in modules.items()}
    # Something that has several names is described once: under the first that is its own.
    named = [(it, path, name) for path in MODULES for name, it in contents[path].items() if is_ours(it)]
    listed: dict[Any, str] = {}
    for thing, path, name in sorted(named, key=lambda row: row[0].__name__ != row[2]):
        listed.setdefault(thing, f"{short(path)}.{name}")

    sections = {}
    for cls in ag.Tensor, ag.Value:
        sections[cls.__name__] = [
            entry(listed[cls], signature(cls), cls.__doc__),
            *class_entries(cls, listed),
        ]
    for path, module in modules.items():
        summary = (module.__doc__ or UNDOCUMENTED).partition("\n\n")[0].strip()
        sections[path] = [summary + "\n", *module_entries(path, contents[path], listed)]
    index = " · ".join(f"[{title}](#{title.lower().replace('.', '')})" for title in sections)
    bodies = (f"## {title}\n\n" + "\n".join(items) for title, items in sections.items())
    return "\n\n".join([PREFACE, index, *bodies]) + "\n"


def stub() -> str:
    """The elementwise methods, spelled out for type checkers."""
    lines = ["# Written by `python docs/reference.py`.", "from typing import Any, Self", ""]
    lines.append("from autograd._tensor import Tensor")
    for cls, result in (
        (elementwise_methods.TensorMethods, "Tensor"),
        (elementwise_methods.ValueMethods, "Any"),
    ):
        lines += ["", f"class {cls.__name__}:"]
        for name in sorted(name for name in vars(cls) if not name.startswith("_")):
            declared = inspect.signature(elementwise.FUNCTIONS[name.removesuffix("_")])
            others = [
                x.replace(annotation="Any" if x.annotation is x.empty else x.annotation)
                for x in list(declared.parameters.values())[1:]
            ]
            this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
            parameters = str(inspect.Signature([this, *others])).replace("'", "")
            lines.append(f"    def {name}{parameters} -> {'Self' if name.endswith('_') else result}: ...")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
    PAGE.write_text(reference(), encoding="utf-8")
