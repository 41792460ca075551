import collections
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
from nn import data


def numbers(count):
    return data.TensorDataset(np.arange(count), np.arange(count, dtype=np.float32)[:, None] * [1, 2])


def firsts(loader):
    return [batch[0].tolist() for batch in loader]


@given(st.integers(1, 30), st.integers(1, 12), st.booleans(), st.booleans())
def test_a_pass_gives_each_example_once(count, batch_size, shuffle, drop_last):
    loader = data.DataLoader(numbers(count), batch_size, shuffle, drop_last=drop_last)
    batches = list(loader)
    seen = [number for batch in firsts(batches) for number in batch]
    assert len(batches) == len(loader)
    assert len(set(seen)) == len(seen) == (count // batch_size * batch_size if drop_last else count)
    assert shuffle or seen == sorted(seen)
    assert all(rows[:, 1].tolist() == (2 * index).tolist() for index, rows in batches)


def test_shuffling_follows_the_seed_and_changes_each_pass():
    loader = data.DataLoader(numbers(50), 50, shuffle=True)
    ag.manual_seed(1)
    first, second = firsts(loader), firsts(loader)
    ag.manual_seed(1)
    assert firsts(loader) == first != second
    own = [data.DataLoader(numbers(50), 50, True, generator=ag.Generator().manual_seed(3)) for _ in range(2)]
    assert firsts(own[0]) == firsts(own[1])


def test_a_subclass_that_changes_getitem_is_not_bypassed():
    class Negated(data.TensorDataset):
        def __getitem__(self, index):
            return (-int(self.tensors[0][index]),)

    negated = Negated(np.arange(4))
    assert firsts(data.DataLoader(negated, 4)) == [[0, -1, -2, -3]]
    assert firsts(data.DataLoader(data.Subset(negated, [3, 1]), 4)) == [[-3, -1]]


def test_an_iterator_has_the_length_of_a_pass():
    batches = iter(data.DataLoader(range(6), 4))
    assert (len(batches), next(batches).tolist(), len(batches)) == (2, [0, 1, 2, 3], 2)
    assert len(iter(data.DataLoader(range(6), None))) == 6


class Faulty:
    def __init__(self, error=OSError):
        self.error = error

    def __len__(self):
        return 6

    def __getitem__(self, index):
        if index == 2:
            raise self.error
        return index


class FaultyStream(data.IterableDataset):
    def __iter__(self):
        return map(Faulty().__getitem__, range(6))


@pytest.mark.parametrize(
    ("loader", "expected"),
    [
        (data.DataLoader(Faulty(), 2), [[0, 1], OSError, [4, 5]]),
        (data.DataLoader(Faulty(), 2, collate_fn=list), [[0, 1], OSError, [4, 5]]),
        (data.DataLoader(Faulty(), 2, num_workers=1, worker_init_fn=id), [[0, 1], OSError, [4, 5]]),
        (data.DataLoader(Faulty(), None), [0, 1, OSError, 3, 4, 5]),
        (data.DataLoader(Faulty(StopIteration), 2), [[0, 1], RuntimeError, [4, 5]]),
        (data.DataLoader(FaultyStream(), 2), [[0, 1], OSError, [3, 4], [5]]),
        (data.DataLoader(FaultyStream(), 2, num_workers=2), [[0, 1], OSError, [3, 4], [5]]),
    ],
)
def test_a_pass_goes_on_after_an_error(loader, expected):
    batches = iter(loader)
    for step in expected:
        if isinstance(step, type):
            with pytest.raises(step):
                next(batches)
        else:
            assert np.array(next(batches)).tolist() == step
    assert list(batches) == []


def test_worker_init_fn_prepares_the_data_set_and_seeds_only_the_worker():
    class Noise(data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.offset + np.random.rand()

    def prepare(worker_id):
        info = data.get_worker_info()
        assert (info.id, info.num_workers, info.seed) == (worker_id, 2, ag.initial_seed())
        info.dataset.offset = 10
        np.random.seed(ag.initial_seed() % 2**32)

    def two_epochs():
        generator = ag.Generator().manual_seed(0)
        loader = data.DataLoader(Noise(), num_workers=2, worker_init_fn=prepare, generator=generator)
        return [batch.item() for _ in range(2) for batch in loader]

    np.random.seed(1)
    ag.manual_seed(5)
    drawn = two_epochs()
    assert drawn == two_epochs() and len(set(drawn)) == 4 and min(drawn) >= 10
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert (ag.initial_seed(), data.get_worker_info()) == (5, None)
    assert len(list(data.DataLoader([1], worker_init_fn=pytest.fail))) == 1  # no workers, no call


def test_streams_are_chained():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(2))

    assert [batch.tolist() for batch in data.DataLoader(Stream() + Stream(), 3)] == [[0, 1, 0], [1]]
    with pytest.raises(TypeError, match="ChainDataset"):
        data.ConcatDataset([Stream()])


def test_an_empty_share_keeps_any_structure():
    (batch,) = data.DataLoader([{"x": np.zeros(2), "more": (1, "name")}], batch_sampler=[[]])
    assert (batch["x"].shape, batch["more"][0].shape, len(batch["more"][1])) == ((0, 2), (0,), 0)
    assert next(iter(data.DataLoader([np.zeros(2)], batch_sampler=[[]]))).shape == (0, 2)


def test_a_subset_sampler_takes_any_keys():
    assert sorted(data.SubsetRandomSampler([(0, "a"), (1, "b")])) == [(0, "a"), (1, "b")]


def test_collation_keeps_the_structure():
    Pair = collections.namedtuple("Pair", "x y")
    examples = [{"a": Pair(np.float32([i, i]), i), "b": (0.5, "name", True, ag.ones(2))} for i in range(3)]
    batch = next(iter(data.DataLoader(examples, 3)))
    assert (batch["a"].x.shape, batch["a"].x.dtype) == ((3, 2), ag.float32)
    assert (batch["a"].y.tolist(), batch["a"].y.dtype) == ([0, 1, 2], ag.int64)
    half, names, flags, ones = batch["b"]
    assert (half.dtype, list(names), flags.dtype, ones.shape) == (ag.float64, ["name"] * 3, ag.bool, (3, 2))


def test_collate_fn_streams_and_single_examples():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert list(data.DataLoader(range(5), 2, collate_fn=sum)) == [1, 5, 4]
    assert [batch.tolist() for batch in data.DataLoader(Stream(), 2, drop_last=True)] == [[0, 1], [2, 3]]
    ((image, label),) = data.DataLoader([(np.zeros(2), 7)], batch_size=None)
    assert (isinstance(image, ag.Tensor), label) == (True, 7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: data.DataLoader([1], 0), "batch_size must be a positive"),
        (lambda: data.DataLoader([1], shuffle=True, sampler=[0]), "not both"),
        (lambda: data.DataLoader([1], 2, batch_sampler=[[0]]), "batch_sampler replaces"),
        (lambda: data.DataLoader([1], num_workers=-1), "num_workers"),
        (lambda: data.DataLoader([1], num_workers=1, prefetch_factor=0), "prefetch_factor"),
        (lambda: data.DataLoader([], shuffle=True), "empty"),
        (lambda: data.TensorDataset(np.zeros(2), np.zeros(3)), r"\[2, 3\]"),
        (lambda: data.random_split(range(5), [2, 2]), "add up"),
        (lambda: data.random_split(range(5), [1.5, -0.5]), "add up"),
        (lambda: data.default_collate([[1], [1, 2]]), "different lengths"),
        (lambda: data.default_collate([object()]), "ToTensor"),
        (lambda: data.WeightedRandomSampler([0, 0], 1), "not all zero"),
        (lambda: data.DistributedSampler(range(4), 2, 2), "rank 2"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        make()


@pytest.mark.parametrize(
    ("lengths", "sizes"), [([7, 3], [7, 3]), ([0.35, 0.35, 0.3], [4, 3, 3]), ([1.0], [10])]
)
def test_random_split_is_a_partition(lengths, sizes):
    parts = data.random_split(range(10), lengths, ag.Generator().manual_seed(0))
    assert [len(part) for part in parts] == sizes
    assert sorted(number for part in parts for number in part) == list(range(10))


def test_concatenation():
    both = data.Subset("abc", [0, 2]) + data.Subset("", []) + data.Subset("xy", [1])
    assert (list(both), both[-1]) == (["a", "c", "y"], "y")


def test_random_samplers():
    endless = data.RandomSampler(range(3), replacement=True, num_samples=10**12)
    assert set(itertools.islice(endless, 5000)) == {0, 1, 2}
    assert sorted(collections.Counter(data.RandomSampler(range(3), num_samples=7)).values()) == [2, 2, 3]
    assert sorted(data.SubsetRandomSampler([5, 9, 7])) == [5, 7, 9]
    drawn = list(data.WeightedRandomSampler([0, 1, 3], 4000, generator=ag.Generator()))
    assert np.bincount(drawn) / 4000 == pytest.approx([0, 0.25, 0.75], abs=0.03)


@given(st.integers(1, 20), st.integers(1, 5), st.booleans())
def test_distributed_shares_are_equal_and_cover_the_data(count, ranks, drop_last):
    samplers = [
        data.DistributedSampler(range(count), ranks, rank, drop_last=drop_last) for rank in range(ranks)
    ]
    each = count // ranks if drop_last else -(-count // ranks)
    assert [(len(sampler), len(list(sampler))) for sampler in samplers] == [(each, each)] * ranks
    assert len(set(itertools.chain(*samplers))) == min(count, each * ranks)


def test_set_epoch_changes_the_order():
    sampler = data.DistributedSampler(range(40))
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first


@given(st.integers(0, 30), st.integers(1, 9), st.integers(1, 4))
def test_global_batches_are_the_same_on_any_number_of_ranks(count, batch_size, ranks):
    whole = data.GlobalBatchSampler(range(count), batch_size)
    shares = [
        data.GlobalBatchSampler(range(count), batch_size, True, 0, ranks, rank) for rank in range(ranks)
    ]
    assert [sorted(sum(batch, [])) for batch in zip(*shares, strict=True)] == [
        sorted(batch) for batch in whole
    ]
    assert sorted(sum(whole, [])) == list(range(count))
    assert len(whole) == len(list(whole))
    assert all(len(batch) >= min(2, count, batch_size) for batch in whole)


@pytest.mark.parametrize("dataset", [numbers(3), [(1, np.zeros(2))]])
def test_an_empty_share_has_the_right_shapes(dataset):
    ((index, rows),) = data.DataLoader(dataset, batch_sampler=[[]])
    assert (index.shape, rows.shape) == ((0,), (0, 2))


def test_a_stream_that_asks_for_its_worker_gives_all_its_examples():
    class Stream(data.IterableDataset):
        def __iter__(self):
            worker = data.get_worker_info()
            return iter(range(3) if worker is None else range(worker.id, 3, worker.num_workers))

    assert [batch.tolist() for batch in data.dataloader.DataLoader(Stream(), 2, num_workers=2)] == [
        [0, 2],
        [1],
    ]


def test_a_global_batch_may_be_of_any_size():
    assert list(data.GlobalBatchSampler(range(3), 10**20, shuffle=False)) == [[0, 1, 2]]
