import struct

import numpy as np
import pytest
from PIL import Image

from nn import data
from nn.data.images import image_size
from tests.test_nn.test_data.files import write_image, write_image_folder

GREY = (np.arange(24 * 16).reshape(24, 16) // 32 * 20).astype(np.uint8)
GREY[:8, :8] = 255


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


# Orientation 6, and a resolution that is text where a fraction is due.
ODD_TAGS = b"Exif\0\0MM\0*" + struct.pack(">IH HHIHH HHI4s I", 8, 2, 0x112, 3, 1, 6, 0, 0x11A, 2, 3, b"72", 0)


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("grey.png", GREY, {}),
        ("rgb.bmp", Image.fromarray(GREY).convert("RGB"), {}),
        ("rgba.png", Image.fromarray(GREY).convert("RGBA"), {}),
        ("ink on nothing.png", np.dstack([0 * GREY] * 3 + [255 - GREY]), {}),
        ("grey and alpha.png", np.dstack([0 * GREY, 255 - GREY]), {}),
        ("palette.gif", Image.fromarray(GREY).convert("P"), {}),
        (
            "clear palette.png",
            Image.fromarray(np.where(GREY == 255, 1, GREY)).convert("P"),
            {"transparency": 1},
        ),
        ("16.png", GREY * np.uint16(257), {}),
        ("16.pgm", GREY * np.uint16(257), {}),
        ("16.tif", (GREY * np.uint16(257)).astype(">u2"), {}),
        ("float.tif", GREY / np.float32(255), {}),
        ("cmyk.jpg", Image.fromarray(GREY).convert("CMYK"), {"quality": 100}),
        ("camera.JPG", np.rot90(GREY), {"quality": 100, **turned(6)}),
        ("odd tags.jpg", np.rot90(GREY), {"quality": 100, "exif": ODD_TAGS}),
        ("upside down.png", np.rot90(GREY, 2), turned(3)),
        ("scanner.tiff", np.rot90(GREY, -1), turned(8)),
        ("really a png.jpg", GREY, {"format": "png"}),
    ],
)
def test_a_picture_reads_the_same_however_it_was_saved(tmp_path, name, image, options):
    path = write_image(tmp_path / name, image, **options)
    assert image_size(path) == GREY.shape
    np.testing.assert_allclose(data.read_image(path).astype(int), [GREY] * 3, atol=1)
    np.testing.assert_allclose(data.read_image(path, GREY.shape, grey=True).astype(int), [GREY], atol=1)


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[:70], lambda content: b"<html>"]
)
def test_an_unreadable_image_is_named(tmp_path, damage):
    path = write_image_folder(tmp_path) / "top" / "003.png"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"cannot read the image .*003\.png"):
        data.load_images(tmp_path)


def test_strays_change_nothing(tmp_path):
    clean = data.load_images(write_image_folder(tmp_path))
    for stray in (
        ".DS_Store",
        "top/._000.png",
        "top/Thumbs.db",
        "__MACOSX/top/a.png",
        "top/.cache/a.png",
        "a.txt",
        "$RECYCLE.BIN/a.png",
    ):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b"junk")
    (tmp_path / "top" / "loop").symlink_to(tmp_path / "top")
    assert len(data.datasets.ImageFolder(tmp_path)) == 15
    (tmp_path / "New folder").mkdir()
    messy = data.load_images(tmp_path)
    assert messy.classes == clean.classes == ["bottom", "middle", "top"]
    assert np.array_equal(messy.train.images, clean.train.images)
    assert (messy.train.images.shape, len(messy.test)) == ((12, 1, 8, 8), 3)


def test_mixed_sizes_take_the_median_and_colour_is_kept(tmp_path):
    for number, size in enumerate([(10, 300), (100, 200), (120, 160), (100, 200)]):
        write_image(tmp_path / "ab"[number % 2] / f"{number}.JPG", np.full((*size, 3), (250, 0, 0), np.uint8))
    assert data.load_images(tmp_path).train.images.shape == (2, 3, 32, 64)
    assert data.load_images(tmp_path, size=5).test.images.mean((0, 2, 3)) == pytest.approx([250, 0, 0], abs=2)


def test_train_test_and_val_folders(tmp_path):
    write_image_folder(tmp_path / "Train")
    write_image_folder(tmp_path / "val", 4, ["top", "middle"])
    write_image(tmp_path / "test" / "unlabelled.png", GREY)
    images = data.load_images(tmp_path)
    assert (len(images.train), images.test.labels.tolist(), images.validation) == (15, [1, 1, 2, 2], None)
    write_image_folder(tmp_path / "test", 6)
    images = data.load_images(tmp_path)
    assert (len(images.test), len(images.validation)) == (6, 4)
    write_image(tmp_path / "test" / "Top" / "a.png", GREY)
    with pytest.raises(ValueError, match="the class 'Top'"):
        data.load_images(tmp_path)


@pytest.mark.parametrize(
    "names", [["car", "train"], ["bullet train", "car", "test tube"], ["freight_train", "steam_train"]]
)
def test_a_class_may_be_called_train(tmp_path, names):
    assert data.load_images(write_image_folder(tmp_path, names=names)).classes == names


@pytest.mark.parametrize(
    ("train", "test", "ignored"),
    [
        ("training_set", "test_set", "single_prediction"),
        ("Train Data", "Test Data", "notes"),
        ("trainset", "valset", "notes"),
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred"),
        ("photos/train", "photos/test", "photos/train_old"),
    ],
)
def test_parts_go_by_many_names(tmp_path, train, test, ignored):
    for name, count in (train, 9), (test, 6), (ignored, 3):
        write_image_folder(tmp_path / "photos" / name, count)
    found = data.load_images(tmp_path / "photos")
    assert (found.classes, len(found.train), len(found.test)) == (["bottom", "middle", "top"], 9, 6)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train/steam", "train/diesel", "car"], "the training part, or a class beside car"),
        (["train_1/a", "train_1/b", "train_2/a"], "both train_1 and train_2"),
        (["train_images", "test_images"], "train_images must hold one folder of images for each class"),
        (["train", "test", "samples"], "train must hold one folder"),
        (["train/a", "test/a"], "only the class 'a'"),
    ],
)
def test_a_layout_in_doubt_is_explained(tmp_path, folders, message):
    for name in folders:
        write_image(tmp_path / name / "a.png", GREY)
    with pytest.raises(ValueError, match=message):
        data.load_images(tmp_path)


def test_rarer_formats_are_not_passed_over(tmp_path):
    for number, extension in enumerate(["jp2", "tga", "pnm", "pcx"]):
        write_image(tmp_path / "ab"[number % 2] / f"image.{extension}", GREY)
    found = data.load_images(tmp_path)
    assert np.array_equal([*found.train.images, *found.test.images], [[GREY]] * 4)


def test_image_folder(tmp_path):
    images = data.datasets.ImageFolder(write_image_folder(tmp_path), data.transforms.ToTensor(), lambda y: -y)
    assert images.class_to_idx == {"bottom": 0, "middle": 1, "top": 2}
    assert images.samples[0] == (str(tmp_path / "bottom" / "002.png"), 0)
    ((batch, labels),) = data.DataLoader(images, 15)
    assert (batch.shape, labels.tolist()) == ((15, 3, 8, 8), [0] * 5 + [-1] * 5 + [-2] * 5)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="empty"):
        data.datasets.ImageFolder(tmp_path)
