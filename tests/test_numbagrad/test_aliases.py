import importlib
import subprocess
import sys

import pytest

import autograd as ag
import nn
import numbagrad as torch
import optim


def test_attributes_are_the_same_objects():
    for name in ag.__all__:
        assert getattr(torch, name) is getattr(ag, name)
    assert torch.autograd.grad is ag.grad
    assert torch.nn.functional is nn.functional
    assert torch.optim.lr_scheduler is optim.lr_scheduler
    assert torch.utils.data.DataLoader is nn.data.DataLoader
    assert torch.utils.checkpoint.checkpoint is ag.checkpoint
    assert torch.utils.save_image is nn.data.save_image
    assert (torch.datasets, torch.transforms, torch.models) == (
        nn.data.datasets,
        nn.data.transforms,
        nn.models,
    )
    assert torch.__version__[0].isdigit()


@pytest.mark.parametrize(
    ("alias", "module"),
    [
        ("nn", nn),
        ("nn.functional", nn.functional),
        ("nn.init", nn.init),
        ("nn.parallel", nn.parallel),
        ("optim.lr_scheduler", optim.lr_scheduler),
        ("autograd", ag),
        ("func", ag.func),
        ("linalg", ag.linalg),
        ("cuda", ag.cuda),
        ("backends.cudnn", ag.backends.cudnn),
        ("utils.data", nn.data),
        ("transforms", nn.data.transforms),
        ("models.resnet", nn.models.resnet),
    ],
)
def test_imports_give_the_same_modules(alias, module):
    assert importlib.import_module(f"numbagrad.{alias}") is module
    assert not module.__name__.startswith("numbagrad")


@pytest.mark.parametrize("name", ["numbagrad.nn.missing", "numbagrad.nnx", "numbagrad.fx"])
def test_an_unknown_module_is_not_found(name):
    with pytest.raises(ModuleNotFoundError, match=name):
        importlib.import_module(name)


def test_a_fresh_interpreter_loads_no_more_than_it_must():
    script = """
import sys, nn
assert not {"nn.data", "nn.models", "nn.training", "nn.parallel", "optim"} & set(sys.modules)
from numbagrad.utils.data.sampler import RandomSampler
from numbagrad.nn.parameter import Parameter
assert (RandomSampler, Parameter) == (nn.data.RandomSampler, nn.Parameter)
assert issubclass(nn.SyncBatchNorm, nn.Module) and nn.training.fit
assert not {"numba", "matplotlib", "PIL", "tqdm", "mpi4py", "graphviz"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
