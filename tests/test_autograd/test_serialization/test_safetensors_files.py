import io
import json
import math
import os
import pickle
import stat
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import autograd as ag
import nn
import optim
from tests.platforms import needs_posix


def described(item):
    """`item` in a form that compares types, order and bits."""
    if isinstance(item, dict):
        return "dict", [(described(key), described(value)) for key, value in item.items()]
    if isinstance(item, (list, tuple)):
        return type(item), [described(member) for member in item]
    if isinstance(item, ag.Tensor):
        return "tensor", item.requires_grad, described(item.detach().numpy())
    if isinstance(item, ag.Value):
        return "value", item.data, item.name, item.requires_grad
    if isinstance(item, (np.ndarray, np.generic)):
        return type(item), item.dtype, item.shape, item.tobytes()
    return type(item), repr(item)


def round_trip(state):
    ag.save(state, file := io.BytesIO())
    return ag.load(io.BytesIO(file.getvalue()))


ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f8", "i8", "u1", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
)
KEYS = st.sampled_from(["a", "b", "a.b", "0", 0, 1, "", "__metadata__", None, (1, 2), 0.5, "é"])
STATES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | ARRAYS
    | ARRAYS.map(ag.tensor),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)

# What format-1.safetensors holds. That file is never rewritten: every release must open it.
VERSION_1 = {
    "model": {"fc.weight": ag.tensor([[1.0, 2.0], [3.0, 4.0]]), "count": ag.tensor(7)},
    "state": {0: {"step": 3, "betas": (0.9, 0.999)}},
    "leaf": ag.tensor([0.5], requires_grad=True),
    "value": ag.Value(-1.5, name="a"),
    "numpy": [np.arange(3, dtype=np.uint8), np.float16(2), np.float64(0.1), np.bool_(True)],
    "plain": [None, True, 2**100, math.inf, -math.inf, math.nan, "naïve", b"\0\xff"],
}


@given(STATES)
def test_any_state_comes_back(state):
    assert described(round_trip(state)) == described(state)


def test_format_version_1_opens():
    assert described(ag.load(Path(__file__).with_name("format-1.safetensors"))) == described(VERSION_1)
    assert described(round_trip(VERSION_1)) == described(VERSION_1)


def test_names_that_collide_stay_apart():
    state = {"a.b": ag.tensor(1), "a": {"b": ag.tensor(2)}, 0: ag.tensor(3), "0": ag.tensor(4)}
    assert described(round_trip(state)) == described(state)


def test_layout_is_invisible():
    x = ag.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    loaded = round_trip([x.T, x[:, ::2], x[0].expand(2, 3), np.arange(3, dtype=">i4")[::-1]])
    assert [y.tolist() for y in loaded] == [
        [[1, 4], [2, 5], [3, 6]],
        [[1, 3], [4, 6]],
        [[1, 2, 3]] * 2,
        [2, 1, 0],
    ]
    loaded[0] += 1  # what is loaded can be written to
    assert loaded[0][0].tolist() == [2, 5]


def test_a_flat_state_dict_is_a_plain_file(tmp_path):
    state = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3)).state_dict()
    ag.save(state, tmp_path / "model")
    plain = safetensors.numpy.load_file(tmp_path / "model")
    assert {key: x.tolist() for key, x in plain.items()} == {key: x.tolist() for key, x in state.items()}


def test_a_plain_file_opens_with_half_precision_widened(tmp_path):
    values = np.array([1.5, -2.0])
    plain = {"half": values.astype(np.float16), "brain": values.astype(ml_dtypes.bfloat16), "double": values}
    safetensors.numpy.save_file(plain, tmp_path / "plain", {"format": "pt"})
    loaded = ag.load(str(tmp_path / "plain"), map_location="cpu", weights_only=True)
    assert {key: (x.dtype.name, *x.tolist()) for key, x in loaded.items()} == {
        "half": ("float32", 1.5, -2),
        "brain": ("float32", 1.5, -2),
        "double": ("float64", 1.5, -2),
    }


def test_every_truncation_is_an_error(tmp_path):
    ag.save({"w": ag.ones(3)}, path := tmp_path / "cut")
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="cut is (empty|not a safetensors file|truncated)"):
            ag.load(path)


def test_every_changed_bit_is_an_error():
    ag.save({"w": ag.ones(2, 3), "n": np.arange(2, dtype=np.int32), "lr": 0.25}, file := io.BytesIO())
    for place, bit in np.ndindex(len(file.getvalue()), 8):
        content = bytearray(file.getvalue())
        content[place] ^= 1 << bit
        damaged = io.BytesIO(content)
        damaged.name = "precious"
        with pytest.raises(ValueError, match="precious"):
            ag.load(damaged)


def test_the_checksum_is_the_one_that_the_docs_describe(tmp_path):
    ag.save({"w": ag.tensor([1.5])}, tmp_path / "file")
    covered = b'{"version": 2, "state": {"dict": [["w", {"tensor": "w"}]]}}["w", "float32", [1]]\0\0\xc0\x3f'
    with safetensors.safe_open(tmp_path / "file", "numpy") as file:
        assert json.loads(file.metadata()["numbagrad"])["crc32"] == zlib.crc32(covered)


def with_description(description, **tensors):
    return safetensors.numpy.save(tensors, {"numbagrad": json.dumps(description)})


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (pickle.dumps({"w": [1.0]}), "pickle"),
        (b"<!DOCTYPE html><title>404</title>", "not a safetensors file"),
        (with_description({"version": 3, "other": 1}), "format version 3.*upgrade"),
        (with_description({"version": 2, "state": None}), "damaged.*checksum"),
        (with_description({"version": 1, "state": {"tensor": "gone"}}), "damaged.*gone"),
        (with_description({"version": 1, "state": None}, extra=np.ones(1)), "damaged.*extra"),
        (with_description({"version": 1, "state": {"novel": 1}}), "damaged.*novel"),
        (with_description("text"), "damaged"),
        (
            b"\x3a" + bytes(7) + b'{"z":{"dtype":"F8_E8M0","shape":[1],"data_offsets":[0,1]}}1',
            "z in .* F8_E8M0",
        ),
    ],
)
def test_foreign_files(content, complaint):
    with pytest.raises(ValueError, match=complaint):
        ag.load(io.BytesIO(content))


def test_a_file_opened_as_text_is_an_error():
    with pytest.raises(TypeError, match='"rb"'):
        ag.load(io.StringIO())


def test_another_device_is_an_error():
    with pytest.raises(ValueError, match="cuda"):
        ag.load(io.BytesIO(), map_location="cuda:0")


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path):
    ag.save("old", path := tmp_path / "file.safetensors")
    model, loop = nn.Linear(1, 1), []
    loop.append(loop)
    for state, complaint in [
        (model, r"Linear: save its state_dict\(\)"),
        ({"run": [optim.SGD(model.parameters())]}, r"SGD at \['run'\]\[0\]: save its state_dict"),
        ({"f": print}, r"at \['f'\]"),
        (np.array(["text"]), "dtype <U4"),
        (loop, "contains itself"),
    ]:
        with pytest.raises((TypeError, ValueError), match=complaint):
            ag.save(state, path)
    assert ag.load(path) == "old"


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    ag.save("old", path := tmp_path / "file")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space.*file"):
        ag.save("new", path)
    assert ag.load(path) == "old" and list(tmp_path.iterdir()) == [path]


@needs_posix
def test_links_permissions_and_pipes_are_kept(tmp_path):
    target, link, pipe = tmp_path / "target", tmp_path / "link", tmp_path / "pipe"
    target.touch(0o600)
    link.symlink_to(target)
    ag.save(1, link)
    assert link.is_symlink() and ag.load(target) == 1 and stat.S_IMODE(target.stat().st_mode) == 0o600

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ag.save(2, pipe)
        assert ag.load(reader) == 2 and pipe.is_fifo()

    with pytest.raises(FileNotFoundError, match="no folder"):
        ag.save(3, tmp_path / "missing" / "file")
