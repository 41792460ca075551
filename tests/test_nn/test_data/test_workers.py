import collections
import contextlib
import copy
import multiprocessing.connection
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn
import optim
from nn import data, training

if sys.platform != "linux":
    pytest.skip("these data sets hold lambdas, which only forked workers can get", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*fork")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    data.worker.dismiss_workers(*data.worker.resting)
    assert set(multiprocessing.active_children()) <= before


class Calls(data.Dataset):
    """Example `i` is `function(i)`."""

    def __init__(self, function, count=8):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


class Stream(data.IterableDataset):
    def __init__(self, function):
        self.function = function

    def __iter__(self):
        return iter(self.function())


def singles(dataset, **options):
    return data.DataLoader(dataset, batch_size=None, **{"num_workers": 2} | options)


def who(index):
    info = data.get_worker_info()
    return index, info.id, info.num_workers, info.seed == ag.initial_seed(), os.getpid()


def share(examples=range(7)):
    info = data.get_worker_info()
    return examples[info.id :: info.num_workers]


def test_batches_come_in_order_from_other_processes():
    rows = list(singles(Calls(lambda index: time.sleep(0.05 * (index == 0)) or who(index)), num_workers=3))
    assert [row[:4] for row in rows] == [[index, index % 3, 3, True] for index in range(8)]
    assert len({row[4] for row in rows} - {os.getpid()}) == 3 and data.get_worker_info() is None


def test_batches_are_those_of_the_calling_thread_and_own_their_memory():
    images = np.random.default_rng(0).random((9, 100, 100, 3), np.float32).transpose(0, 3, 1, 2)
    dataset = Calls(lambda i: {"image": images[i], "name": str(i), "none": np.zeros(0), "label": i}, 9)
    plain, served = (list(data.DataLoader(dataset, 4, num_workers=count)) for count in (0, 2))
    for expected, batch in zip(plain, served, strict=True):
        assert batch["name"] == expected["name"]
        assert all(ag.equal(batch[key].add_(0), expected[key]) for key in ("image", "none", "label"))
    reused = np.zeros(100_000)
    assert [x[-1].item() for x in singles(Calls(lambda i: np.add(reused * 0, i, out=reused)))] == [*range(8)]


class Noise(data.Dataset):
    def __init__(self):
        self.own = np.random.default_rng(0), np.random.RandomState(0), random.Random(1)
        self.ours = ag.Generator().manual_seed(2)
        ag.rand((), generator=self.ours, dtype=ag.float64)  # or each worker would load the kernel anew

    def __len__(self):
        return 4

    def __getitem__(self, index):
        draws = [stream.random() for stream in (np.random, random, *self.own)]
        return np.array(
            [*draws, *[ag.rand((), generator=x, dtype=ag.float64).item() for x in (None, self.ours)]]
        )


@pytest.mark.parametrize("persistent", [False, True])
def test_every_stream_of_every_worker_and_pass_differs_and_follows_the_seed(persistent):
    def two_passes(seed):
        ag.manual_seed(seed)
        loader = singles(Noise(), persistent_workers=persistent)
        return [number for _ in range(2) for row in loader for number in row.tolist()]

    drawn = two_passes(0)
    assert len(set(drawn)) == len(drawn) == 56 and drawn == two_passes(0) != two_passes(1)


def test_persistent_workers_serve_every_pass_even_after_an_abandoned_one():
    started = multiprocessing.get_context("fork").Array("i", 2)

    def prepare(number):
        started[number] += 1

    loader = singles(Calls(who), persistent_workers=True, worker_init_fn=prepare)
    first = list(loader)
    next(iter(loader))
    assert list(loader) == first and list(started) == [1, 1]
    assert [(a[0], b[0]) for a, b in zip(loader, loader, strict=True)] == [(i, i) for i in range(8)]
    assert [row[0] for row in copy.copy(loader)] == [*range(8)]
    del loader
    assert not multiprocessing.active_children()


def test_the_sampler_is_read_only_as_far_as_the_prefetch_factor_says():
    asked = []
    batches = iter(singles(range(99), sampler=(asked.append(i) or i for i in range(99)), prefetch_factor=3))
    assert (len(asked), next(batches), len(asked)) == (6, 0, 7)


def test_streams_take_turns_until_each_has_ended():
    loader = data.DataLoader(Stream(share), 2, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert [batch.tolist() for batch in loader] == [[0, 2], [1, 3], [4, 6], [5]]
    assert list(singles(Stream(lambda: range(3 * data.get_worker_info().id)))) == [0, 1, 2]


def test_a_stream_that_does_not_ask_for_its_worker_comes_once():
    assert list(singles(Stream(lambda: range(5)))) == [*range(5)]
    assert list(singles(Stream(lambda: "a") + Stream(share))) == ["a", *range(7)]


def test_the_workers_of_a_stream_shuffle_alike_with_its_own_generator():
    stream = Stream(lambda: share(stream.rng.permutation(20).tolist()))
    stream.rng = np.random.default_rng(0)
    first, second = list(singles(stream)), list(singles(stream))
    assert sorted(first) == sorted(second) == [*range(20)] and first != second


class Picky(Exception):
    def __init__(self, path, reason):
        super().__init__(f"{path}: {reason}")


def throw(error):
    raise error


def test_errors_keep_their_class_and_tell_where_they_arose():
    class Local(Exception):
        pass

    errors = [KeyError("key"), Picky("a.jpg", "torn"), Local("odd")]
    batches = iter(singles(Calls(lambda i: throw(errors[i]) if i < 3 else i, 5)))
    for kind, message in (KeyError, "'key'"), (Picky, "a.jpg: torn"), (RuntimeError, "Local: odd"):
        with pytest.raises(kind, match="(?s)In worker . of the DataLoader.*in throw") as caught:
            next(batches)
        assert str(caught.value) == message
    assert (len(batches), list(batches)) == (5, [3, 4])


def test_errors_of_the_sampler_and_of_worker_init_fn_are_passed_on():
    batches = iter(singles(range(9), sampler=map((2).__floordiv__, [1, 0, 2])))
    assert next(batches) == 2 and pytest.raises(ZeroDivisionError, next, batches) and list(batches) == [1]
    for dataset in range(3), Stream(share):
        with pytest.raises(ZeroDivisionError):
            list(singles(dataset, worker_init_fn=lambda number: 1 / number))


@pytest.mark.parametrize(
    ("die", "complaint"),
    [
        (lambda: os._exit(3), "worker 1 .* status 3"),
        (lambda: sys.exit(0), "worker 1 .* status 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "worker 1 .* signal 9"),
    ],
)
def test_a_worker_that_dies_is_an_error_from_then_on(die, complaint):
    batches = iter(singles(Calls(lambda index: die() if index == 3 else index)))
    for _ in range(2):
        with pytest.raises(RuntimeError, match=complaint):
            list(batches)


def test_a_death_is_noticed_within_a_batch_and_while_another_worker_hangs():
    batches = iter(singles(Calls(lambda index: np.zeros(4_000_000), 1), num_workers=1))
    multiprocessing.connection.wait([batches.batches.crew.channels[0].end])
    multiprocessing.active_children()[0].kill()
    with pytest.raises(RuntimeError, match="killed"):
        next(batches)
    with pytest.raises(RuntimeError, match="worker 1 .* status 5"):
        next(iter(singles(Calls(lambda index: os._exit(5) if index else time.sleep(600)))))


def test_after_a_timeout_one_may_wait_again():
    go = multiprocessing.get_context("fork").Event()
    batches = iter(singles(Calls(lambda index: go.wait() and index, 1), timeout=0.05))
    with pytest.raises(RuntimeError, match="timed out after 0.05 seconds"):
        next(batches)
    go.set()
    batches.batches.timeout = 60
    assert list(batches) == [0]


def test_workers_outlive_the_thread_that_started_them():
    made = []
    thread = threading.Thread(
        target=lambda: made.extend([batches := iter(singles(range(20))), next(batches)])
    )
    thread.start()
    thread.join()
    assert list(made[0]) == [*range(1, 20)]


def test_workers_do_not_move_each_others_position_in_an_open_file(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(20)))
    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        dataset = Calls(lambda index: (file.seek(index), time.sleep(0.002), file.read(1)[0])[2], 20)
        assert list(singles(dataset)) == [*range(20)]


def test_what_cannot_leave_a_worker_is_made_in_this_thread():
    Local = collections.namedtuple("Local", "x")
    with pytest.warns(UserWarning, match="without its workers.*Local"):
        assert list(singles(Calls(lambda i: Local(i) if i > 2 else [i], 9))) == [
            [0],
            [1],
            [2],
            *zip(range(3, 9)),
        ]
    with pytest.warns(UserWarning, match="without its workers"):
        assert list(singles(Stream(lambda: map(Local, share())))) == list(zip(range(7)))
    codes = ag.ones(4, requires_grad=True)
    with pytest.warns(UserWarning, match="requires grad"):
        sum(
            batch.sum() for (batch,) in data.DataLoader(data.TensorDataset(codes), 2, num_workers=1)
        ).backward()
    assert codes.grad.tolist() == [1] * 4


def test_a_loader_inside_a_worker_has_its_own():
    assert list(singles(Calls(lambda count: sum(singles(range(count))), 4))) == [0, 0, 1, 3]


def test_what_cannot_be_pickled_for_spawning_is_read_in_this_thread():
    def prepare(number):
        np.random.seed(0)

    np.random.seed(1)
    loader = singles(Calls(lambda i: who(i)[:4]), multiprocessing_context="spawn", worker_init_fn=prepare)
    with pytest.warns(UserWarning, match="cannot be pickled"):
        assert list(loader) == [[index, 0, 1, True] for index in range(8)]
    assert np.random.rand() == np.random.RandomState(1).rand()


SCRIPT = """
import multiprocessing, os, sys, time
import autograd as ag
from nn import data

class Pids(data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, index):
        self.count.value = 1
        if index >= 2 and sys.argv[1:]:
            time.sleep(0.2)
            sum(range(10**12))  # which holds the GIL
        return os.getpid(), ag.ones(1).dtype.name

def main():
    ag.set_default_dtype(ag.float64)
    dataset = Pids()
    dataset.count = multiprocessing.get_context("spawn").Value("i", lock=False)
    print(os.getpid(), flush=True)
    for pid, dtype in data.DataLoader(dataset, None, num_workers=2):
        print(pid, flush=True)
        assert dtype == "float64" and dataset.count.value
"""
NO_FORK = "multiprocessing.set_start_method('spawn', force=True)\n"
GUARDED = "if __name__ == '__main__':\n    main()"


@contextlib.contextmanager
def running(tmp_path, ending, *arguments):
    (tmp_path / "script.py").write_text(SCRIPT + ending)
    root = os.environ | {"PYTHONPATH": str(Path(ag.__file__).parents[1])}
    command = [sys.executable, tmp_path / "script.py", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=root
    ) as script:
        try:
            yield script
        finally:
            script.kill()


@pytest.mark.parametrize(("ending", "processes"), [(GUARDED, 3), ("main()", 1)], ids=["guarded", "bare"])
def test_a_script_runs_where_there_is_no_fork(tmp_path, ending, processes):
    with running(tmp_path, NO_FORK + ending) as script:
        output, errors = script.communicate(timeout=120)
    assert (script.returncode, len(output.split()), len(set(output.split()))) == (0, 5, processes), errors
    assert ("__name__" in errors) == (processes == 1)


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_parent(tmp_path, how):
    with running(
        tmp_path, "import signal; signal.signal(2, signal.default_int_handler); main()", "hang"
    ) as script:
        _, *workers = [int(script.stdout.readline()) for _ in range(3)]
        script.send_signal(how)
        deadline = time.monotonic() + 60
        while any(map(is_running, workers)) and time.monotonic() < deadline:
            time.sleep(0.02)
        survivors = [os.kill(pid, signal.SIGKILL) for pid in workers if is_running(pid)]
    assert len(set(workers)) == 2 and not survivors


@pytest.mark.parametrize("persistent", [False, True])
def test_a_resumed_fit_ends_with_the_same_bits(tmp_path, persistent):
    def weights(name, epochs):
        ag.manual_seed(0)
        model = nn.Linear(7, 1).double()
        train = data.DataLoader(
            Noise(),
            2,
            shuffle=True,
            num_workers=2,
            persistent_workers=persistent,
            worker_init_fn=random.seed,
            collate_fn=lambda rows: (ag.tensor(np.stack(rows)), ag.ones(2, 1).double()),
        )
        options = {"epochs": epochs, "checkpoint": tmp_path / name, "resume": True, "progress": False}
        training.fit(model, optim.SGD(model.parameters(), lr=0.1), train, nn.MSELoss(), **options)
        return model.weight.tolist()

    assert weights("cut.pt", 1) != weights("whole", 3) == weights("cut.pt", 3)
