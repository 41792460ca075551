"""Files go both ways between `torch.save` and `ag.load`, and between `ag.save` and `torch.load`."""

import io
from collections import OrderedDict

import numpy as np
import pytest
import torch

import autograd as ag
import nn
import optim
from tests.peer.test_layers import CASES, build
from tests.peer.twins import assert_same_pass

FORMATS = pytest.mark.parametrize("zipped", [True, False])
DTYPES = ["float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool"]
SHORT = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


def from_torch(state, zipped=True, protocol=2, **options):
    torch.save(state, file := io.BytesIO(), pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    return ag.load(io.BytesIO(file.getvalue()), **options)


def plain(item):
    if isinstance(item, (ag.Tensor, torch.Tensor)):
        dtype = str(item.dtype).removeprefix("torch.")
        return type(item).__name__, dtype, tuple(item.shape), item.requires_grad, item.tolist()
    if isinstance(item, dict):
        return type(item), [(key, plain(value)) for key, value in item.items()]
    if isinstance(item, (list, tuple)):
        return type(item).__name__, [plain(member) for member in item]
    return str(item).removeprefix("torch.")


def sample(library, layers, optimizers):
    x = library.arange(24.0).reshape(2, 3, 4)
    model = layers.Sequential(layers.Conv2d(2, 3, 2), layers.BatchNorm2d(3))
    optimizer = optimizers.Adam(model.parameters())
    model(library.ones(2, 2, 3, 3)).square().sum().backward()
    optimizer.step()
    return {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": optimizers.lr_scheduler.MultiStepLR(optimizer, [2, 5]).state_dict(),
        "dtypes": [x.to(getattr(library, name)) for name in DTYPES],
        "views": (x, x[1], x[:, 1:, ::2], x.permute(2, 0, 1), x[0, 0].expand(5, 4), x[1, 2, 3], x[:, :0]),
        "leaves": [layers.Parameter(x[0].clone()), x[0].clone().requires_grad_()],
        ("key", 1): OrderedDict(size=x.size(), device=library.device("cpu"), dtype=library.int64),
        "plain": [None, True, 2**70, -1.5, float("inf"), "naïve", b"\0\xff", {1}, 1 + 2j],
    }


@FORMATS
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("weights_only", [None, False])
def test_we_open_what_pytorch_saved(zipped, protocol, weights_only):
    state = sample(torch, torch.nn, torch.optim)
    loaded = from_torch(state, zipped, protocol, weights_only=weights_only)
    assert plain(loaded) == plain(state)
    assert loaded["model"]._metadata == state["model"]._metadata
    assert [x.is_contiguous() for x in loaded["views"]] == [x.is_contiguous() for x in state["views"]]
    for views in state["views"], loaded["views"]:
        views[1].mul_(-1)
        views[0][0, 0, 0] = 7
    assert plain(loaded["views"]) == plain(state["views"])


@FORMATS
def test_pytorch_opens_what_we_saved(tmp_path, zipped):
    state = sample(ag, nn, optim)
    state["tied"] = state["views"][0].detach(), b""
    ag.save(state, tmp_path / "state.pt", _use_new_zipfile_serialization=zipped)
    for mmap in {False, zipped}:
        loaded = torch.load(tmp_path / "state.pt", mmap=mmap)
        assert plain(loaded) == plain(state)
        assert loaded["tied"][0].data_ptr() == loaded["views"][0].data_ptr()
        assert loaded["views"][0].data_ptr() % 64 == 0
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3))
    model.load_state_dict(loaded["model"])
    torch.optim.Adam(model.parameters()).load_state_dict(loaded["optimizer"])


@pytest.mark.parametrize("name", SHORT)
def test_short_floats_become_float32_and_stay_tied(name):
    x = torch.linspace(-3, 3, 12).reshape(3, 4).to(getattr(torch, name))
    for zipped in (True, False)[: 2 if x.itemsize == 2 else 1]:
        whole, column = from_torch([x, x[:, 1]], zipped)
        assert plain(whole) == plain(x.float())
        whole.zero_()
        assert column.tolist() == [0, 0, 0]


def test_wide_unsigned_integers_go_both_ways(tmp_path):
    for name in "uint16", "uint32", "uint64":
        ag.save(from_torch(torch.tensor([1, 60000], dtype=getattr(torch, name))), tmp_path / "x.pth")
        assert plain(torch.load(tmp_path / "x.pth")) == ("Tensor", name, (2,), False, [1, 60000])


def test_attributes_of_tensors_go_both_ways(tmp_path):
    tensors = [torch.ones(2), torch.nn.Parameter(torch.ones(2))]
    for x in tensors:
        x.note = "frozen"
    ag.save(from_torch(tensors), tmp_path / "x.pt")
    assert [(plain(x), x.note) for x in torch.load(tmp_path / "x.pt")] == [
        (plain(x), "frozen") for x in tensors
    ]


def test_numpy_data_and_lazy_negation():
    state = from_torch([np.arange(6).reshape(2, 3).T, np.float64(0.5)])
    assert (state[0].tolist(), state[1]) == ([[0, 3], [1, 4], [2, 5]], 0.5)
    assert from_torch(torch.tensor([1.0, -2.0])._neg_view()).tolist() == [-1, 2]


def test_a_file_without_checksums_opens():
    torch.serialization.set_crc32_options(False)
    try:
        assert from_torch(torch.ones(2)).tolist() == [1, 1]
    finally:
        torch.serialization.set_crc32_options(True)


@pytest.mark.filterwarnings("ignore")
def test_what_has_no_counterpart_is_named(tmp_path):
    for state, complaint in [
        (torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8), "quantized"),
        (torch.ones(2, device="meta"), "meta device"),
        (torch.nn.utils.weight_norm(torch.nn.Linear(2, 2)), "hooks|WeightNorm"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            from_torch(state, weights_only=False)
    torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), tmp_path / "script.pt")
    with pytest.raises(ValueError, match="script.pt.*TorchScript"):
        ag.load(tmp_path / "script.pt")


@FORMATS
def test_a_whole_module_needs_trust(zipped):
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)).double()
    theirs[1].weight = theirs[0].weight
    with pytest.raises(ValueError, match="Sequential.*weights_only=False"):
        from_torch(theirs, zipped)
    with ag.serialization.safe_globals([nn.Sequential, nn.Linear]):
        ours = from_torch(theirs, zipped)
    assert type(ours) is nn.Sequential and ours[0].weight is ours[1].weight
    assert_same_pass(ours, theirs, [(2, 3)], {})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_whole_layer_of_pytorch_computes_the_same(case):
    source, *args = case
    kwargs = args.pop() if isinstance(args[-1], dict) else {}
    theirs = build(source)[1].double()
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    ours = from_torch(theirs, weights_only=False)
    for training in True, False:
        assert_same_pass(ours.train(training), theirs.train(training), args, kwargs)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sparse_and_complex_tensors_go_both_ways(tmp_path):
    def state(library):
        dense = library.tensor([[0.0, 2.0], [3.0, 0.0]])
        twice = library.sparse_coo_tensor([[1, 1]], [1.0, 2.0], (3,), check_invariants=False)
        return [dense.to_sparse(), dense.to_sparse_csr(), twice, (dense * 1j).conj(), dense.cdouble()]

    for writer, reader in (ag, torch), (torch, ag):
        writer.save(state(writer), tmp_path / "state.pt")
        for got, wanted in zip(reader.load(tmp_path / "state.pt"), state(reader), strict=True):
            assert (got.layout, got.dtype) == (wanted.layout, wanted.dtype)
            assert got.to_dense().equal(wanted.to_dense())
    torch.save(state(torch), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(Exception, match="sparse tensor in the format from before"):
        ag.load(tmp_path / "old.pt")
