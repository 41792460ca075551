import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd as ag
import nn.functional as F
from autograd import kernels
from autograd.kernels.runtime import launches, recorded, team, threads
from autograd.kernels.runtime.jit import kernel
from tests.platforms import needs_fork
from tests.test_autograd.test_kernels.layouts import LAYOUTS, normal


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = kernels.get_num_threads()
    yield
    kernels.set_num_threads(before)


@kernel
def sign(lo, hi, thread, visits, runners, effort):
    for task in range(lo, hi):
        x = 1.0
        for _ in range(effort):
            x = 1 + 1 / x
        visits[task] += x > 0
        runners[task] = thread


def run_tasks(tasks, most_threads=threads.MAX_THREADS, effort=0):
    """Check that each task runs once, and return the threads that took part."""
    visits, runners = np.zeros((2, tasks), np.int64)
    sign(tasks, most_threads, visits, runners, effort)
    assert (visits == 1).all()
    return set(runners.tolist())


def a_worker_takes_part():
    """On busy cores a job may finish before any worker runs, so this tries until one does."""
    return any(run_tasks(64, effort=100_000) != {0} for _ in range(500))


@pytest.mark.parametrize("count", [1, 2, 3, 64])
def test_every_task_runs_once(count):
    kernels.set_num_threads(count)
    for tasks in [0, 1, 2, 63, 64, 65, 1000, 100_003] * 5:
        assert run_tasks(tasks) <= set(range(count))


def test_workers_wake_and_keep_within_the_callers_scratch():
    kernels.set_num_threads(4)
    run_tasks(4)
    time.sleep(0.1)
    assert a_worker_takes_part()
    assert run_tasks(64, most_threads=2, effort=100_000) <= {0, 1}


def test_an_interrupt_never_puts_two_workers_in_one_seat(monkeypatch):
    """They would share their scratch memory."""
    python_api, seats = team._python_api, []

    def interrupt_the_second_start(name, *arguments):
        if name != "PyThread_start_new_thread":
            return python_api(name, *arguments)
        seats.append(arguments[1])
        if len(seats) == 2:
            raise KeyboardInterrupt
        return 0

    monkeypatch.setattr(team, "_python_api", interrupt_the_second_start)
    new_team = team._Team()
    with pytest.raises(KeyboardInterrupt):
        new_team.resize(4)
    new_team.resize(4)
    assert len(seats) == len(set(seats)) == 3


def test_shares_are_even_over_64_threads():

    for tasks in 64, 100, 12_345:
        first, end = np.array([team.share(tasks, 64, thread) for thread in range(64)]).T
        assert [*first, tasks] == [0, *end] and np.ptp(end - first) <= 1


def a_pass_of_many_kernels(x):
    x = ag.from_numpy(x).requires_grad_()
    out = F.batch_norm(x, None, None, training=True).relu()
    loss = F.max_pool2d(F.avg_pool2d(out, 3, 1, 1), 2, 1).square().sum()
    return b"".join(y.detach().numpy().tobytes() for y in (loss, *ag.grad(loss, x)))


def test_one_image_gives_work_to_64_threads(monkeypatch):
    jobs, sequence = [], launches.sequence
    for module in launches, recorded:
        monkeypatch.setattr(
            module, "sequence", lambda each: jobs.append(max(x.tasks for x in each)) or sequence(each)
        )
    x = LAYOUTS["channels last"](np.zeros((1, 64, 224, 223), np.float32))
    F.max_pool2d(x, 3, 2)
    F.avg_pool2d(x, 2)
    F.batch_norm(x, None, None, training=True)
    F.softmax(x, 1)
    assert len(jobs) == 4 and min(jobs) >= 64


def test_bits_do_not_depend_on_the_threads():
    x, results = normal((9, 19, 30, 30)), set()
    for count in 1, 2, 5, 64:
        kernels.set_num_threads(count)
        results.add(a_pass_of_many_kernels(x))
    assert len(results) == 1


def test_several_python_threads_at_once():
    kernels.set_num_threads(3)
    inputs = [normal((9, 19, 30, 30), seed=seed) for seed in range(4)]
    expected = [a_pass_of_many_kernels(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(a_pass_of_many_kernels, inputs * 10)) == expected * 10


def in_the_child(x, expected):
    assert a_pass_of_many_kernels(x) == expected and a_worker_takes_part()


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_parallel_work():
    kernels.set_num_threads(2)
    x = normal((9, 19, 30, 30))
    child = multiprocessing.get_context("fork").Process(
        target=in_the_child, args=(x, a_pass_of_many_kernels(x))
    )
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(run_tasks, 64, effort=1_000_000)
        time.sleep(0.02)
        child.start()
        busy.result()
    child.join(300)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "files, cores",
    [
        ({}, 8),
        ({"a/b/cpu.max": "max 100000"}, 8),
        ({"a/b/cpu.max": "600000 100000", "a/cpu.max": "350000 100000"}, 3),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/c/cpu.cfs_quota_us": "400000", "cpu/c/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/d/cpu.cfs_quota_us": "400000", "cpu/d/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu,cpuacct/c/cpu.cfs_quota_us": "-1", "cpu,cpuacct/c/cpu.cfs_period_us": "100000"}, 8),
    ],
)
@pytest.mark.parametrize("listed", ["cpu,cpuacct", "cpuacct,cpu"])
def test_usable_cores_obey_affinity_and_quota(tmp_path, monkeypatch, files, cores, listed):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": f"4:cpuset:/d\n3:{listed}:/c\n0::/a/b\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.usable_cores(tmp_path) == cores


def test_thread_count_from_the_environment(monkeypatch):
    def count_with(**variables):
        monkeypatch.setattr("os.environ", variables)
        monkeypatch.setattr(threads, "_count", 0)
        return kernels.get_num_threads()

    assert count_with(OMP_NUM_THREADS="5,2") == 5
    assert count_with(OMP_NUM_THREADS="5", NUMBAGRAD_NUM_THREADS="3") == 3
    with pytest.raises(ValueError, match="NUMBAGRAD_NUM_THREADS"):
        count_with(NUMBAGRAD_NUM_THREADS="many")


@pytest.mark.parametrize("count", [0, -1, 10**6, 1.5])
def test_a_bad_thread_count_is_an_error(count):
    with pytest.raises((ValueError, TypeError)):
        kernels.set_num_threads(count)
