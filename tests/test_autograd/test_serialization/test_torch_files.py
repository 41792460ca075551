import argparse
import collections
import enum
import io
import os
import pickle
import random
import struct
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import autograd as ag
import nn
from autograd.serialization import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from tests.platforms import needs_posix
from tests.test_autograd.test_serialization.test_safetensors_files import STATES, VERSION_1, described

HERE = Path(__file__).parent
FORMATS = pytest.mark.parametrize("zipped", [True, False])
Pair = collections.namedtuple("Pair", "x y")


class Level(enum.IntEnum):
    HIGH = 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.first(x))


def named(content=b""):
    file = io.BytesIO(content)
    file.name = "precious.pt"
    return file


def saved(state, zipped=True, **options):
    ag.save(state, file := named(), _use_new_zipfile_serialization=zipped, **options)
    return file.getvalue()


def records(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def archive_of(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(f"folder/{name}", content)
    return named(file.getvalue())


@FORMATS
@given(state=STATES)
def test_any_state_comes_back(state, zipped):
    assert described(ag.load(named(saved(state, zipped)))) == described(state)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("weights_only", [None, True, False])
def test_all_that_safetensors_files_hold_comes_back(protocol, weights_only):
    state = VERSION_1 | {
        "more": [np.arange(6.0).reshape(2, 3).T, np.array(["a", "bc"]), np.str_(""), {1}, float]
    }
    loaded = ag.load(named(saved(state, pickle_protocol=protocol)), weights_only=weights_only)
    assert described(loaded) == described(state)


def test_what_the_first_release_saved_under_this_name_opens():
    weight, loss = ag.tensor([[1.0, 2.0], [3.0, 4.0]]), ag.Value(0.5, name="loss")
    expected = {"model": {"weight": weight}, "epoch": 3, "loss": loss, "order": np.arange(3)}
    assert described(ag.load(HERE / "saved-by-0.1.0.pt")) == described(expected)


@pytest.mark.parametrize("name", ["saved-by-pytorch.pt", "saved-by-pytorch-unzipped.pt"])
def test_what_pytorch_saved_opens(name):
    state = ag.load(HERE / name)
    assert state["whole"].tolist() == [[0, 1, 2], [3, 4, 5]] and state["column"].tolist() == [1, 4]
    assert (state["half"].dtype, state["half"].tolist()) == (ag.float32, [1.5, -2])
    assert type(state["nested"][0]["weight"]) is nn.Parameter
    loss = (state["whole"] * ag.ones(3, requires_grad=True)).sum()
    state["column"].zero_()
    assert state["whole"].numpy().tolist() == [[0, 0, 2], [3, 0, 5]]
    with pytest.raises(RuntimeError, match="in.place"):
        loss.backward()


def test_the_name_chooses_the_format(tmp_path):
    for name in "a.pt", "a.PTH", "a.pth.tar", "a", "a.pt.safetensors", "a.ckpt":
        ag.save({"w": ag.ones(1)}, tmp_path / name)
        assert zipfile.is_zipfile(tmp_path / name) == (name in ("a.pt", "a.PTH", "a.pth.tar"))
    ag.save(Net(), tmp_path / "model.pkl")
    assert type(ag.load(tmp_path / "model.pkl", weights_only=False)) is Net


def test_layout_is_invisible_and_tied_tensors_stay_tied():
    x = ag.arange(6.0).reshape(2, 3)
    weight = nn.Conv2d(2, 3, 2).weight.detach()
    state = [x, x.detach(), x.T, x[:, ::2], x[0].expand(2, 3), weight]
    loaded = ag.load(named(saved(state)))
    assert described(loaded) == described(state)
    loaded[0] += 1
    assert loaded[1].tolist() == (x + 1).tolist()


def test_subclasses_of_containers_are_kept_with_trust_and_plain_without():
    local = collections.namedtuple("Local", "z")
    state = [Pair(ag.ones(1), Level.HIGH), collections.defaultdict(list, a=[1]), local(3)]
    state.append(collections.defaultdict(lambda: 0, b=2))
    plain = [(ag.ones(1), 2), {"a": [1]}, (3,), {"b": 2}]
    assert described(ag.load(named(saved(state)))) == described(plain)
    pair, lists, *_ = ag.load(named(saved(state)), weights_only=False)
    assert pair.y is Level.HIGH and lists["new"] == []


@FORMATS
def test_a_whole_module_needs_trust(zipped):
    model, x = Net(), ag.ones(3, 2)
    content = saved({"model": model, "args": argparse.Namespace(lr=0.1)}, zipped)
    for options in {}, {"weights_only": True}:
        with pytest.raises(pickle.UnpicklingError, match="precious.pt needs .*Net.*weights_only=False"):
            ag.load(named(content), **options)
    with safe_globals([Net, nn.Linear, argparse.Namespace]):
        allowed = ag.load(named(content))
    assert get_safe_globals() == []
    for state in allowed, ag.load(named(content), weights_only=False):
        twin = state["model"]
        assert twin(x).tolist() == model(x).tolist() and state["args"].lr == 0.1
        assert twin.first.weight is twin.second.weight and len(list(twin.parameters())) == 3


def test_a_safe_global_may_have_another_name():
    content = archive_of({"data.pkl": b"\x80\x02cold.home\nSettings\n)\x81."}).getvalue()
    with pytest.raises(ValueError, match="precious.pt.*old.home.Settings, which is not defined"):
        ag.load(named(content), weights_only=False)
    add_safe_globals([(argparse.Namespace, "old.home.Settings")])
    try:
        assert ag.load(named(content)) == argparse.Namespace()
    finally:
        clear_safe_globals()


@FORMATS
def test_no_code_from_the_file_runs(tmp_path, zipped):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for state in Call(), np.array([Call()]), {"deep": [(Call(),)]}:
        with pytest.raises(pickle.UnpicklingError, match="could run code"):
            ag.load(named(saved(state, zipped)))
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_pickled_leaves_the_old_file(tmp_path):
    ag.save("old", path := tmp_path / "file.pt")
    with pytest.raises(TypeError, match="cannot save.*lambda"):
        ag.save({"f": lambda: 0}, path)
    assert ag.load(path) == "old" and list(tmp_path.iterdir()) == [path]


@needs_posix
def test_a_pipe_takes_an_archive(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.pt")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ag.save(ag.ones(2), pipe)
        assert ag.load(reader).tolist() == [1, 1]


def test_a_repacked_or_big_endian_archive_opens():
    contents = records(saved(ag.tensor([1.5, -2.0])))
    assert ag.load(archive_of(contents, zipfile.ZIP_DEFLATED)).tolist() == [1.5, -2]
    swapped = contents | {"byteorder": b"big", "data/0": struct.pack(">2f", 1.5, -2)}
    assert ag.load(archive_of(swapped)).tolist() == [1.5, -2]


@FORMATS
def test_every_truncation_is_an_error(zipped):
    content = saved({"w": ag.ones(3), "n": 1}, zipped)
    for length in range(len(content)):
        with pytest.raises(ValueError, match="precious.pt"):
            ag.load(named(content[:length]))


def test_no_changed_byte_of_an_archive_changes_the_state():
    state, rng = {"w": ag.ones(2, 3), "lr": 0.25}, random.Random(0)
    content = saved(state)
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.randrange(8)
        try:
            loaded = ag.load(named(damaged))
        except ValueError as error:
            assert "precious.pt" in str(error)
        else:
            assert described(loaded) == described(state)


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        place, other, length = rng.randrange(len(content)), rng.randrange(len(content)), rng.randint(1, 12)
        match rng.randrange(5):
            case 0:
                content[place] = rng.randrange(256)
            case 1:
                content[place : place + 1] = rng.choice(
                    [b"R", b"b", b"\x81", b"\x85", b"h\x03", b"Q", b"s", b"N"]
                )
            case 2:
                content[place:place] = content[other : other + length]
            case 3:
                del content[place : place + length]
            case 4 if (number := content.find(b"K", place)) >= 0:
                size = rng.choice([-1, 0, 1, 7, 2**31, 2**62, 2**70])
                content[number : number + 2] = pickle.dumps(size, 2)[2:-1]
    return bytes(content)


def touch(item, seen):
    """Read the last element of each tensor, which must lie in memory that it owns."""
    if isinstance(item, ag.Tensor) and item.numel():
        item.detach()[(-1,) * item.ndim].item()
    elif isinstance(item, (dict, list, tuple)) and id(item) not in seen:
        for member in item.values() if isinstance(item, dict) else item:
            touch(member, seen | {id(item)})


@pytest.mark.parametrize("source", ["saved-by-pytorch.pt", "saved-by-pytorch-unzipped.pt", 2, 5])
def test_a_mutated_pickle_opens_or_is_refused_by_name(source):
    content = saved(VERSION_1, pickle_protocol=source) if source in (2, 5) else (HERE / source).read_bytes()
    contents, rng, refused = records(content) if content[:2] == b"PK" else None, random.Random(0), 0
    rounds = int(os.environ.get("FUZZ_ROUNDS", 400))
    for _ in range(rounds):
        if contents:  # packed anew, so that the checksums are right
            file = archive_of(contents | {"data.pkl": mutated(contents["data.pkl"], rng)})
        else:
            file = named(mutated(content, rng))
        try:
            state = ag.load(file)
        except ValueError as error:
            refused += "precious.pt" in str(error) or pytest.fail(str(error))
        else:
            touch(state, set())
    assert rounds // 2 < refused < rounds


HUGE = pickle.dumps(2**40, 2)[2:-1]


def oversized():
    content, stream = records(saved(ag.ones(77))), saved(ag.ones(77), zipped=False)
    doubled = b")" + b"q\x00h\x00\x86" * 60
    copied = b"c_codecs\nencode\nq\x00X\x00\x00\x10\x00" + b"a" * 2**20 + b"X\x06\x00\x00\x00latin1\x86q\x01("
    for program in (
        content["data.pkl"][2:].replace(b"KM", HUGE, 1),  # the storage's length
        HUGE.join(content["data.pkl"][2:].rsplit(b"KM", 1)),  # the tensor's
        b"\x8e" + struct.pack("<Q", 2**60),
        b"\x96" + struct.pack("<Q", 2**40),
        b"c__builtin__\nbytearray\n" + HUGE + b"\x85R.",
        b"cnumpy\nndarray\n" + HUGE + b"\x85R.",
        b"}" + doubled + b"Ns.",
        b"c__builtin__\nset\n]" + doubled + b"a\x85R.",
        b"})" + b"\x85" * 200_000 + b"Ns.",
        copied + b"h\x00h\x01R" * 100_000 + b"t.",
    ):
        yield archive_of(content | {"data.pkl": b"\x80\x02" + program})
    yield archive_of(content | {"data/1": bytes(2**26 + 1)}, zipfile.ZIP_DEFLATED)
    yield named(stream.replace(b"KM", HUGE, 1))


def test_oversized_claims_are_refused_quickly():
    for file in oversized():
        started = time.process_time()
        with pytest.raises(ValueError, match="precious.pt is truncated or damaged"):
            ag.load(file)
        assert time.process_time() - started < 0.5
