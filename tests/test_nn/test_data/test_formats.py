import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nn import data
from tests.test_nn.test_data.files import idx_bytes, stripes, write_cifar_folder, write_idx_folder

IMAGES, LABELS = stripes(15)


def test_digits_have_a_fixed_split():
    digits, other = data.load_images("digits"), data.load_images("digits", seed=5)
    assert (digits.train.images.shape, len(digits.test), digits.train.images.max()) == (
        (1438, 1, 8, 8),
        359,
        255,
    )
    counts = np.bincount(digits.train.labels) + np.bincount(digits.test.labels)
    assert (counts.min(), counts.max()) == (174, 183)
    assert np.array_equal(digits.test.images, other.test.images)


@given(st.lists(st.integers(0, 4), min_size=6, max_size=60), st.integers(0, 9))
def test_a_split_is_a_partition_that_keeps_every_class(labels, seed):
    whole = data.LabelledImages(np.arange(len(labels), dtype=np.uint8).reshape(-1, 1, 1, 1), np.array(labels))
    rest, held = whole.split(0.2, seed)
    assert sorted([*rest.images.flat, *held.images.flat]) == list(range(len(labels)))
    assert held.labels.tolist() == [labels[index] for index in held.images.flat]
    assert set(rest.labels) == set(labels)
    assert set(held.labels) == {label for label in labels if labels.count(label) > 1}


def test_mean_and_std():
    images = np.random.default_rng(0).integers(0, 256, (300, 2, 3, 3), np.uint8)
    images[:, 1] = 51
    mean, std = data.LabelledImages(images, np.zeros(300, int)).mean_and_std()
    assert mean == pytest.approx([images[:, 0].mean() / 255, 0.2])
    assert std == pytest.approx([images[:, 0].std() / 255, 1])


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("below", ["", "raw", "MNIST/raw"])
@pytest.mark.parametrize(
    "rename",
    [str, str.upper, lambda n: n.replace("-idx", ".idx"), lambda n: "emnist-" + n.replace("t10k", "test")],
)
def test_idx(tmp_path, suffix, below, rename):
    parts = write_idx_folder(tmp_path / below, suffix=suffix)
    for path in list((tmp_path / below).iterdir()):
        path.rename(path.with_name(rename(path.name)))
    found = data.load_images(tmp_path)
    for part, (images, labels) in zip((found.train, found.test), parts.values(), strict=True):
        assert np.array_equal(part.images[:, 0], images) and np.array_equal(part.labels, labels)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-labels-idx1", None, "lacks the train labels"),
        ("t10k-images-idx3", None, "lacks the test images: no t10k-images-idx3-ubyte"),
        ("train-images-idx3", b"", "train-images.* is truncated"),
        ("train-images-idx3", gzip.compress(idx_bytes(IMAGES))[:-30], "train-images.* is truncated"),
        ("train-images-idx3", idx_bytes(IMAGES)[:-1], "truncated: its header promises 960 bytes .* has 959"),
        ("train-images-idx3", b"\0\0\x08\x03" + b"\xff" * 12, "truncated"),
        ("train-images-idx3", idx_bytes(IMAGES) + b"\0", "too long"),
        ("train-images-idx3", idx_bytes(LABELS), "not an IDX file of images"),
        ("train-images-idx3", idx_bytes(IMAGES), "has 15 images, but .* has 30 labels"),
        ("t10k-images-idx3", idx_bytes(IMAGES[:12] // 128), "one scale"),
        ("t10k-images-idx3", idx_bytes(stripes(12, 9)[0]), r"\(1, 8, 8\), but test images \(1, 9, 9\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_idx_file_is_named(tmp_path, name, content, message):
    write_idx_folder(tmp_path)
    path = tmp_path / f"{name}-ubyte.gz"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises((ValueError, OSError), match=message):
        data.load_images(tmp_path)


def test_two_data_sets_are_not_guessed_between(tmp_path):
    for name in "MNIST", "FashionMNIST":
        write_idx_folder(tmp_path / name / "raw")
    with pytest.raises(ValueError, match="several data sets"):
        data.load_images(tmp_path)


def test_cifar(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    images, labels = write_cifar_folder(folder)
    (folder / "batches.meta.txt").write_bytes(b"\xef\xbb\xbfairplane\r\nautomobile \r\n\r\nbird")
    found = data.load_images(tmp_path)
    assert found.classes == ["airplane", "automobile", "bird"]
    assert np.array_equal(found.train.images, images[:20]) and np.array_equal(found.test.labels, labels[20:])

    (folder / "test_batch.bin").write_bytes(b"\x03" + bytes(3072))
    with pytest.raises(ValueError, match="test_batch.bin has the label 3"):
        data.load_images(folder)
    (folder / "data_batch_3.bin").write_bytes(bytes(3072))
    with pytest.raises(ValueError, match="data_batch_3.bin is truncated"):
        data.load_images(folder)
    (folder / "data_batch_2.bin").unlink()
    with pytest.raises(FileNotFoundError, match="data_batch_2.bin"):
        data.load_images(folder)
    (folder / "data_batch_1").touch()
    with pytest.raises(ValueError, match="pickles"):
        data.load_images(folder)


def load_npz(tmp_path, seed=0, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return data.load_images(tmp_path / "data.npz", seed=seed)


@pytest.mark.parametrize(
    "images",
    [
        *(IMAGES, IMAGES[:, None], IMAGES[..., None], IMAGES.reshape(15, 64), np.asfortranarray(IMAGES)),
        *(IMAGES.astype(np.int64), IMAGES.astype(float), IMAGES / 255, IMAGES * np.uint16(257)),
    ],
)
def test_npz_images_in_any_layout_and_scale(tmp_path, images):
    found = load_npz(tmp_path, x_train=images, y_train=LABELS, X_test=images[:3], y_test=LABELS[:3])
    np.testing.assert_allclose(found.train.tensors()[0].numpy(), IMAGES[:, None] / 255, atol=1e-6)
    assert len(found.test) == 3


@pytest.mark.parametrize(
    "labels",
    [LABELS[:, None], LABELS + 7.0, LABELS.astype(int) - 1, np.eye(3)[LABELS], np.array(list("abc"))[LABELS]],
)
def test_npz_labels_in_any_form(tmp_path, labels):
    found = load_npz(tmp_path, train_images=IMAGES, train_labels=labels, val_images=IMAGES, val_labels=labels)
    assert (found.train.labels.tolist(), len(found.classes)) == (LABELS.tolist(), 3)


def test_npz_with_utf8_names_and_a_pickled_extra(tmp_path):
    names = np.array([name.encode() for name in "aéü"])
    assert load_npz(tmp_path, x=IMAGES, y=names[LABELS], notes={"by": "hand"}).classes == list("aéü")


@pytest.mark.parametrize("white", [1, 255])
def test_npz_pixels_may_overshoot_white(tmp_path, white):
    images = IMAGES / 240
    found = load_npz(tmp_path, x=images * white, y=LABELS, x_test=images * white, y_test=LABELS)
    assert images.max() > 1
    np.testing.assert_allclose(found.train.images[:, 0], images, rtol=1e-6)


@pytest.mark.parametrize("peak", [1e-7, 2.5, 1023, 4095])
def test_npz_pixels_on_a_scale_of_their_own_are_not_made_black(tmp_path, peak):
    images = IMAGES / IMAGES.max()
    found = load_npz(tmp_path, x=images * peak, y=LABELS, x_test=images * peak / 2, y_test=LABELS)
    np.testing.assert_allclose(
        [found.train.images[:, 0], 2 * found.test.images[:, 0]], [images] * 2, rtol=1e-6
    )


def test_npz_colour_and_standardised_pixels(tmp_path):
    images = np.random.default_rng(0).normal(size=(15, 5, 6, 3))
    found = load_npz(tmp_path, x=images, y=LABELS, x_test=images, y_test=LABELS)
    expected = (images - images.min()) / np.ptp(images)
    np.testing.assert_allclose(found.train.images, expected.transpose(0, 3, 1, 2), atol=1e-6)


def test_npz_with_an_eval_part_and_other_arrays(tmp_path):
    extras = {"masks": IMAGES, "mean": IMAGES[0], "names": list("abc")}
    found = load_npz(tmp_path, x=IMAGES, y=LABELS, x_eval=IMAGES[:4] // 2, y_eval=LABELS[:4], **extras)
    assert len(found.train) == 15 and np.array_equal(found.test.images[:, 0], IMAGES[:4] // 2)


@pytest.mark.parametrize("name", ["t10k-images-idx3-ubyte (1).gz", "test/t10k-images-idx3-ubyte.gz"])
def test_a_misplaced_idx_test_part_is_not_ignored(tmp_path, name):
    write_idx_folder(tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte.gz").unlink()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / "t10k-images-idx3-ubyte.gz").rename(tmp_path / name)
    with pytest.raises(ValueError, match="could be a test part"):
        data.load_images(tmp_path)


def test_a_misnamed_cifar_test_part_is_not_ignored(tmp_path):
    write_cifar_folder(tmp_path / "cifar test")
    (tmp_path / "cifar test" / "test_batch.bin").rename(tmp_path / "cifar test" / "test.bin")
    with pytest.raises(ValueError, match="test.bin could be a test part"):
        data.load_images(tmp_path)
    (tmp_path / "cifar test" / "test.bin").rename(tmp_path / "cifar test" / "test notes.txt")
    assert len(data.load_images(tmp_path).train) == 17


def test_data_without_a_test_part_is_split_by_seed(tmp_path):
    first, again, other = (load_npz(tmp_path, seed, data=IMAGES, target=LABELS).test for seed in (0, 0, 1))
    assert np.array_equal(first.images, again.images) and not np.array_equal(first.images, other.images)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": LABELS}, "no train images among a, b"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES}, "no test labels"),
        ({"x": IMAGES, "images": IMAGES, "y": LABELS}, "both x and images"),
        ({"x": IMAGES, "y": LABELS[:4]}, "15 images but 4 labels"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "finite"),
        ({"x": IMAGES[:, 0], "y": LABELS}, r"x has shape \(15, 8\)"),
        ({"x": IMAGES, "y": LABELS / 2}, "whole numbers"),
        ({"x": IMAGES, "y": LABELS * 0}, "at least two"),
        ({"x": IMAGES, "y": LABELS * 0, "x_test": IMAGES, "y_test": LABELS}, "at least two"),
        (
            {"x": IMAGES, "y": LABELS, "x_test": IMAGES, "y_test": np.full(15, -1)},
            "no test label, such as -1",
        ),
        ({"x": IMAGES, "y": LABELS, "x_val": IMAGES, "y_val": np.full(15, "cat")}, "no validation label"),
        ({"x": IMAGES, "y": np.zeros(15, [("label", int)])}, "whole numbers"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES / 255, "y_test": LABELS}, "from 0 to 249, but test"),
        ({"x": IMAGES / 255, "y": LABELS, "x_val": IMAGES, "y_val": LABELS}, "one scale"),
        ({"x": IMAGES * np.uint16(16), "y": LABELS, "x_test": IMAGES, "y_test": LABELS}, "one scale"),
        ({"x": IMAGES / 128 - 1, "y": LABELS, "x_test": IMAGES / 255, "y_test": LABELS}, "one scale"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES - 128.0, "y_test": LABELS}, "one scale"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES, "y_test": LABELS + 1}, "the label 3 and lacks 0"),
        ({"arr_0": IMAGES, "arr_1": LABELS, "arr_2": IMAGES[:3], "arr_3": LABELS[:3]}, "arr_2 and arr_3"),
        ({"x": IMAGES, "y": LABELS, "yt": LABELS, "xt": IMAGES.reshape(15, 64)}, "xt and yt could be a test"),
        ({"x": IMAGES[:3], "y": LABELS[:3]}, "too few images"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "plain arrays"),
    ],
)
def test_a_bad_npz_is_explained(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=message):
        load_npz(tmp_path, **arrays)


def test_paths_that_hold_no_data(tmp_path):
    with pytest.raises(FileNotFoundError, match="one of digits, mnist"):
        data.load_images(tmp_path / "nothing")
    with pytest.raises(ValueError, match="holds no IDX files"):
        data.load_images(tmp_path)
    (tmp_path / "cut.npz").write_bytes(b"PK\3\4 and no more")
    with pytest.raises(ValueError, match="cut.npz is not a whole"):
        data.load_images(tmp_path / "cut.npz")
