"""Subclasses written for PyTorch and torchvision: what they override is called, and nothing else is."""

import collections
import types
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
from nn import data
from nn.data import datasets
from nn.data import transforms as T
from tests.test_nn.test_data.files import write_cifar_folder, write_idx_folder, write_image_folder


def batches(dataset, size=3, **options):
    return [np.array(batch).tolist() for batch in data.DataLoader(dataset, size, **options)]


class Numbers(data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return index


class Bulk(Numbers):
    def __init__(self):
        self.calls = []

    def __getitems__(self, indices):
        self.calls.append(indices)
        return [10 * index for index in indices]


@pytest.mark.parametrize("collate_fn", [None, list])
def test_getitems_is_called_once_a_batch(collate_fn):
    bulk = Bulk()
    assert batches(bulk, collate_fn=collate_fn) == [[0, 10, 20], [30, 40, 50]]
    assert batches(data.Subset(data.Subset(bulk, [5, 4, 3]), [2, 0]), collate_fn=collate_fn) == [[30, 50]]
    assert bulk.calls == [[0, 1, 2], [3, 4, 5], [3, 5]]
    bulk.__getitems__ = None
    assert batches(bulk, collate_fn=collate_fn) == [[0, 1, 2], [3, 4, 5]]


BUILT_IN = {
    data.TensorDataset: (np.arange(3),),
    data.Subset: (data.TensorDataset(np.arange(3)), [0, 1, 2]),
    data.ConcatDataset: ([range(3)],),
    data.LabelledImages: (np.zeros((3, 1, 2, 2), np.uint8), np.arange(3)),
    data.augment.Augmented: (data.TensorDataset(np.zeros((3, 1, 2, 2))),),
    datasets.Digits: (False, T.ToTensor()),
}


@pytest.mark.parametrize("base", BUILT_IN)
@pytest.mark.parametrize("collate_fn", [None, list])
@pytest.mark.parametrize(
    "methods",
    [{"__getitem__": lambda self, i: -i}, {"__getitems__": lambda self, indices: [-i for i in indices]}],
    ids=list,
)
def test_no_fast_path_bypasses_a_subclass(base, collate_fn, methods):
    dataset = type("Mine", (base,), methods)(*BUILT_IN[base])
    assert batches(dataset, sampler=[2, 1], collate_fn=collate_fn) == [[-2, -1]]
    assert batches(data.Subset(dataset, [2, 1]), collate_fn=collate_fn) == [[-2, -1]]


def test_a_subset_that_extends_both_methods_applies_each_once():
    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

        def __getitems__(self, indices):
            return [2 * example for example in super().__getitems__(indices)]

    assert batches(Doubled(range(6), [1, 3])) == [[2, 6]]


def test_a_wrapper_that_forwards_attributes_is_not_bypassed():
    class Wrapper(Numbers):
        def __getattr__(self, name):
            return getattr(Bulk(), name)

    assert batches(Wrapper()) == [[0, 1, 2], [3, 4, 5]]


def unrelated(base):
    names = "get_batch _get_batch _read _planes _transformed _example _order _pad _fetch plan resize"
    return type("Mine", (base,), dict.fromkeys(names.split(), lambda self, split: pytest.fail("captured")))


def test_a_users_own_method_names_are_not_captured():
    assert batches(unrelated(Numbers)()) == [[0, 1, 2], [3, 4, 5]]
    sampler = unrelated(data.DistributedSampler)(range(2), shuffle=False)
    for base, arguments in BUILT_IN.items():
        for collate_fn in None, list:
            dataset = unrelated(base)(*arguments)
            assert len(list(unrelated(data.DataLoader)(dataset, sampler=sampler, collate_fn=collate_fn))) == 2


class Example(dict):
    pass


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Wrapped(collections.abc.MutableMapping):
    def __init__(self, **items):
        self.store = items

    def __getitem__(self, key):
        return self.store[key]

    def __setitem__(self, key, value):
        self.store[key] = value

    def __delitem__(self, key):
        del self.store[key]

    def __iter__(self):
        return iter(self.store)

    def __len__(self):
        return len(self.store)


class Row(list):
    def __init__(self, x):
        super().__init__([x])
        self.unit = "m"


@pytest.mark.parametrize(
    ("make", "key"),
    [
        *(
            (kind, "x")
            for kind in (Example, Attributes, Wrapped, collections.OrderedDict, collections.Counter)
        ),
        (collections.UserDict, "x"),
        (lambda x: collections.defaultdict(list, x=x), "x"),
        (lambda x: types.MappingProxyType({"x": x}), "x"),
        (collections.namedtuple("Point", "x"), 0),
        (lambda x: collections.deque([x]), 0),
        (Row, 0),
    ],
)
def test_a_container_keeps_its_class(make, key):
    examples = [make(x=np.float64(1)), make(x=np.float64(2))]
    (batch,), (single, _) = data.DataLoader(examples, 2), data.DataLoader(examples, None)
    assert type(batch) is type(single) is type(examples[0])
    assert batch[key].tolist() == [1, 2] and getattr(batch, "x", batch[key]) is batch[key]
    assert isinstance(single[key], ag.Tensor) and type(examples[0][key]) is np.float64


def test_a_container_that_cannot_hold_tensors_becomes_a_list():
    assert [part.tolist() for part in data.default_collate([range(2), range(1, 3)])] == [[0, 1], [1, 2]]


def test_samplers_have_pytorchs_attributes():
    class Strided(data.DistributedSampler):
        def __iter__(self):
            return iter(range(self.rank, self.total_size, self.num_replicas))

    assert list(Strided(range(5), 2, 1)) == [1, 3, 5]
    short = data.DistributedSampler(range(9), 2, 1, shuffle=False)
    short.num_samples, short.total_size = 2, 4
    assert (len(short), list(short)) == (2, [1, 3])
    weighted = data.WeightedRandomSampler([1, 0], 2)
    assert weighted.weights.dtype == ag.float64
    weighted.weights = weighted.weights.flip(0)
    assert list(weighted) == [1, 1]


def test_a_loaders_iterator_and_a_concatenations_sizes_can_be_replaced():
    class Backwards(data.DataLoader):
        def _get_iterator(self):
            return reversed(list(super()._get_iterator()))

    class Firsts(data.ConcatDataset):
        @staticmethod
        def cumsum(sequence):
            return [1, 2]

    assert [batch.item() for batch in Backwards(Firsts([[1, 2], [3, 4]]))] == [3, 1]


def test_find_classes_chooses_the_classes_and_labels(tmp_path):
    class Two(datasets.ImageFolder):
        def find_classes(self, directory):
            return ["cat", "ant"], {"cat": 0, "ant": 1}

    images = Two(write_image_folder(tmp_path, 3, ["ant", "bee", "cat"]))
    assert (images.classes, images.class_to_idx) == (["cat", "ant"], {"cat": 0, "ant": 1})
    assert [(Path(path).parent.name, label) for path, label in images.samples] == [("ant", 1), ("cat", 0)]
    assert images.targets == [images[0][1], images[1][1]] == [1, 0]


def test_make_dataset_chooses_the_samples(tmp_path):
    class Last(datasets.ImageFolder):
        @staticmethod
        def make_dataset(directory, class_to_idx, **options):
            return datasets.ImageFolder.make_dataset(directory, class_to_idx, **options)[-1:]

        def extra_repr(self):
            return "the last"

    images = Last(write_image_folder(tmp_path))
    assert (images.targets, repr(images)) == ([2], "Last(1 images in 3 classes, the last)")
    images.class_to_idx, images.samples = {"top": 7}, [(images.samples[0][0], 7)] * 2
    assert (images.class_to_idx, len(images), images[1][1]) == ({"top": 7}, 2, 7)


def test_a_folder_of_other_files(tmp_path):
    write_image_folder(tmp_path)
    np.save(tmp_path / "top" / "a.npy", np.arange(2))
    ((array, label),) = datasets.DatasetFolder(tmp_path, np.load, ".npy", allow_empty=True)
    assert (array.tolist(), label) == ([0, 1], 2)


@pytest.mark.parametrize("convert", [list, np.array, ag.tensor])
@pytest.mark.parametrize("targets", [[7, 8], [0.5, 0.25]])
def test_assigned_data_and_targets_reach_the_batches(convert, targets):
    digits = datasets.Digits(train=False, transform=T.ToTensor())
    digits.data, digits.targets = convert(list(np.full((2, 3, 3), 255, np.uint8))), convert(targets)
    digits.class_to_idx = {"seven": 7}
    ((images, labels),) = data.DataLoader(digits, 2)
    assert (images.mean().item(), labels.tolist(), digits[1][1]) == (1, targets, targets[1])
    assert digits.class_to_idx == {"seven": 7}


def test_targets_may_be_a_list_of_tensors():
    digits = datasets.Digits(train=False, transform=T.ToTensor())
    expected, digits.targets = digits.targets[:4].tolist(), list(digits.targets)
    assert next(iter(data.DataLoader(digits, 4)))[1].tolist() == expected


def test_subclasses_of_mnist(tmp_path):
    class Short(datasets.MNIST):
        def _load_data(self):
            return [part[:4] for part in super()._load_data()]

    class Kana(datasets.MNIST):
        resources = [(name, "other") for name, _ in datasets.MNIST.resources]

        def download(self):
            write_idx_folder(Path(self.raw_folder), train=6)

    write_idx_folder(tmp_path / "MNIST" / "raw")
    assert len(Short(tmp_path)) == 4
    with pytest.raises(FileNotFoundError, match="Kana"):
        Kana(tmp_path)
    assert (len(Kana(tmp_path, download=True)), len(datasets.MNIST(tmp_path))) == (6, 30)


def test_subclasses_of_cifar(tmp_path):
    class Mine(datasets.CIFAR10):
        base_folder = "mine"

        def download(self):
            write_cifar_folder(Path(self.root, self.base_folder))

        def _load_meta(self):
            self.classes = list("abc")

    class Pickled(Mine):
        train_list = [["data_batch_1", "c99cafc152244af753f735de768cd75f"]]

    assert Mine(tmp_path, download=True).class_to_idx == {"a": 0, "b": 1, "c": 2}
    with pytest.raises(TypeError, match="Pickled.train_list"):
        Pickled(tmp_path)
