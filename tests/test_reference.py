"""docs/reference.md says what the docstrings say, and every public name has one."""

import importlib
import inspect
import types

import pytest

import autograd as ag
import nn
from docs import reference


@pytest.fixture(scope="module")
def page():
    return reference.reference()


def test_the_page_is_up_to_date(page):
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written.splitlines() == page.splitlines(), "run: python docs/reference.py"


def test_the_stub_of_the_elementwise_methods_is_up_to_date():
    assert reference.STUB.read_text(encoding="utf-8") == reference.stub(), "run: python docs/reference.py"


def test_every_public_name_has_a_docstring(page):
    assert [line for line in page.splitlines() if reference.UNDOCUMENTED in line] == []


def test_a_missing_docstring_is_noticed(monkeypatch):
    monkeypatch.setattr(nn.Linear, "__doc__", None)
    monkeypatch.setattr(nn.functional.conv2d, "__doc__", None)
    monkeypatch.setattr(nn.Module.zero_grad, "__doc__", None)
    missing = [line for line in reference.reference().splitlines() if reference.UNDOCUMENTED in line]
    assert [line.split("`")[1].split("(")[0] for line in missing] == [
        "nn.Linear",
        "Module.zero_grad",
        "F.conv2d",
    ]


@pytest.mark.parametrize("path", reference.MODULES)
def test_every_exported_name_is_on_the_page(page, path):
    module = importlib.import_module(path)
    for name in reference.public_names(module):
        if type(thing := getattr(module, name)) is types.ModuleType:
            assert thing.__name__ in reference.MODULES
        else:
            assert any(f"`{reference.short(path)}.{name}{end}" in page for end in "(`"), name


@pytest.mark.parametrize("cls", [ag.Tensor, ag.Value])
def test_every_method_is_on_the_page(page, cls):
    section = page.split(f"\n## {cls.__name__}\n")[1].split("\n## ")[0]
    methods = [name for name, _ in inspect.getmembers(cls, inspect.isfunction) if not name.startswith("_")]
    assert [name for name in methods if f".{name}(" not in section and f"`{name}`" not in section] == []


def test_signatures_read_as_a_caller_writes_them():
    def example(
        self, x: int, /, loss=nn.functional.mse_loss, *rest, layer: type = nn.ReLU, mode="a"
    ) -> None: ...

    assert (
        reference.signature(example, is_method=True) == "(x, /, loss=mse_loss, *rest, layer=ReLU, mode='a')"
    )
