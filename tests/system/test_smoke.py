"""A little of all that depends on the platform. `.ci/platforms` runs it under emulators: keep it lean."""

import contextlib
import functools
import io
import json
import math
import sys

import numpy as np
import pytest
from PIL import Image

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.kernels.codegen.programs import Program
from autograd.kernels.runtime.buffers import is_unshared
from numbagrad import cli

patient_draw = functools.partial(ag.draw, timeout=1200)  # an emulator on a busy machine is slow


@pytest.fixture(autouse=True)
def two_threads():
    before = ag.get_num_threads()
    ag.set_num_threads(2)
    yield
    ag.set_num_threads(before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_generated_kernel_calls_the_c_library_on_two_threads(dtype):
    def formula(x):
        return np.sin(x), np.fmod(x, 0.003), np.abs(x) ** np.tanh(x), np.floor(x), np.max(np.exp(-x * x), 1)

    x = np.random.default_rng(0).standard_normal((301, 203)).astype(dtype)
    x[:, 5] *= 1e9  # far enough for C's own sine and remainder
    for actual, expected in zip(Program(formula, [x], {})(x), formula(x), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=50 * np.finfo(dtype).eps, strict=True)


def test_only_an_array_that_nothing_else_holds_may_be_overwritten():
    holder = {"array": np.ones(4), "view": np.ones(4).reshape(2, 2)}
    assert is_unshared(holder, "array") and is_unshared(holder, "view")
    array, base = holder["array"], holder["view"].base
    assert not is_unshared(holder, "array") and not is_unshared(holder, "view")
    assert array.sum() == base.sum()


def test_the_command_trains_a_conv_net(tmp_path, monkeypatch):
    monkeypatch.setattr(ag, "draw", patient_draw)
    assert cli.main(["train", "--epochs", "2", "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])["test_accuracy"] > 0.8


def test_a_compiled_step_follows_what_its_code_reads():
    def train(compile):
        ag.manual_seed(0)
        model, x, y = nn.Linear(20, 3), ag.randn(40, 20), ag.arange(40) % 3
        optimizer, losses = optim.SGD(model.parameters(), lr=0.1), []

        @compile
        def step():
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y) * math.sqrt(model.weighting)
            loss.backward()
            optimizer.step()
            return loss

        for model.weighting in 1.0, 1.0, 1.0, 1.0, 2.0, 3.0, 4.0:
            losses.append(step().item())
        return losses, step

    losses, step = train(lambda function: ag.compile(function, fullgraph=True))
    assert losses == pytest.approx(train(lambda function: function)[0], rel=1e-5)
    assert step._hits >= 3


@pytest.mark.filterwarnings("ignore::autograd.CompileWarning")
def test_a_trace_leaves_real_numbers_behind():
    log = []
    ag.compile(lambda x, rate: log.append((rate,)) or x * rate)(ag.ones(2), 0.5)
    assert log == [(0.5,)] and type(log[0][0]) is float


def test_compile_notices_a_side_effect():
    with pytest.raises(ag.CompileError, match="print"):
        ag.compile(lambda x: print(end="") or x + 1, fullgraph=True)(ag.ones(2))


def test_a_drawing_names_variables_and_is_painted(tmp_path):
    x = ag.Value(1.5)
    with ag.record():
        hidden = x.tanh()
        y = hidden * x
    y.backward()
    drawing = patient_draw(y)
    assert {"x", "hidden", "y"} <= {card.name for card in drawing.picture.cards}
    with Image.open(drawing.save(tmp_path / "y.png")) as image:
        assert 0.01 < (np.asarray(image.convert("L")) < 100).mean() < 0.2  # text, and the root's band


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*fork")
def test_another_process_loads_batches():
    loader = nn.data.DataLoader(nn.data.TensorDataset(ag.arange(6)), batch_size=3, num_workers=1)
    assert [x.tolist() for (x,) in loader] == [[0, 1, 2], [3, 4, 5]]


def test_saving_over_an_open_file_works_or_says_why_not(tmp_path):
    ag.save("old", path := tmp_path / "file")
    refused = pytest.raises(PermissionError, match="is open.*file")
    with path.open("rb"), refused if sys.platform == "win32" else contextlib.nullcontext():
        ag.save("new", path)
    assert ag.load(path) == ("old" if sys.platform == "win32" else "new")
    assert list(tmp_path.iterdir()) == [path]


def test_findings_print_to_a_windows_pipe(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with ag.record():
        y = ag.tensor([-1.0], requires_grad=True).log().sum()
    print(ag.diagnose(y), flush=True)
    assert b"NaN" in pipe.buffer.getvalue()
