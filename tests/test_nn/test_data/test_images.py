import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from nn import data
from nn.data.images import image_size, open_image
from tests.platforms import HAS_SYMLINKS, TELLS_CASES_APART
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
        ("overshoot.tif", np.select([GREY == 255, GREY == 0], [1.01, -0.01], GREY / 255).astype("f4"), {}),
        ("float bytes.tif", GREY.astype(np.float32), {}),
        ("float 16.tif", GREY * np.float32(257), {}),
        ("32.tif", GREY * np.int32(257), {}),
        ("thumbnail.tif", GREY, {"save_all": True, "append_images": [Image.new("L", (2, 3))]}),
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


WHITE = np.full_like(GREY, 255)


@pytest.mark.parametrize(
    ("name", "image", "options", "message"),
    [
        ("bytes.png", GREY.astype(np.uint16), {}, "above 255, which is nearly black"),
        ("bytes.tif", GREY.astype(np.int32), {}, "above 255, which is nearly black"),
        ("12.png", GREY * np.uint16(16), {}, "above 4080"),
        ("bright.tif", GREY / np.float32(100), {}, "above 2.55"),
        ("divided twice.tif", GREY / np.float32(255**2), {}, "nearly black"),
        ("32.tif", GREY * np.int32(2**20), {}, "black and white are unknown"),
        ("centred.tif", GREY / np.float32(127.5) - 1, {}, "from -1 to 1"),
        ("holes.tif", np.where(GREY, np.float32(1), np.nan), {}, "from nan"),
        ("glyph.png", np.dstack([WHITE] * 3 + [GREY]), {}, "white on a transparent ground"),
        ("soft glyph.png", np.dstack([GREY, GREY]), {}, "white on a transparent ground"),
        ("keyed glyph.png", GREY // 255 * 255, {"transparency": 0}, "white on a transparent ground"),
        ("no opacity.png", np.dstack([GREY, 0 * GREY]), {}, "wholly transparent"),
        ("stack.tif", GREY, {"save_all": True, "append_images": [Image.fromarray(WHITE)]}, "several pages"),
    ],
)
def test_a_picture_that_would_be_lost_is_refused(tmp_path, name, image, options, message):
    path = write_image(write_image_folder(tmp_path) / "top" / name, image, **options)
    for read in data.read_image, open_image, lambda _: data.load_images(tmp_path):
        with pytest.raises(ValueError, match=f"{name}: .*{message}"):
            read(path)


def test_blank_pictures_are_read(tmp_path):
    for name, pixels, level in [
        ("black.png", np.zeros((2, 2), np.uint16), 0),
        ("clear.png", np.zeros((2, 2, 4), np.uint8), 255),
        ("white.png", np.full((2, 2, 4), 255, np.uint8), 255),
    ]:
        assert (data.read_image(write_image(tmp_path / name, pixels)) == level).all()


def test_16_bit_colour(tmp_path):
    def png(pixels):
        rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in pixels)
        header = struct.pack(">IIBBBBB", *pixels.shape[::-1], 16, 2, 0, 0, 0)
        chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
        framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
        (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
        return tmp_path / "a.png"

    assert np.array_equal(data.read_image(png(GREY * np.uint16(257))), [GREY] * 3)
    with pytest.raises(ValueError, match="nearly black"):
        data.read_image(png(GREY))


def test_the_deep_files_of_a_part_are_judged_together(tmp_path):
    for part in "train", "test":
        write_image(tmp_path / part / "day" / "a.png", GREY * np.uint16(257))
        write_image(tmp_path / part / "night" / "a.png", GREY * np.uint16(10))
    assert data.load_images(tmp_path).test.images.max((1, 2, 3)).tolist() == [255, 10]
    write_image(tmp_path / "test" / "day" / "a.png", GREY * np.uint16(16))
    with pytest.raises(ValueError, match="test.day.a.png.*nearly black"):
        data.load_images(tmp_path)
    write_image(tmp_path / "test" / "day" / "b.tif", GREY / np.float32(255))
    with pytest.raises(ValueError, match="white seems to be"):
        data.load_images(tmp_path)


def test_a_classs_images_may_lie_at_any_depth(tmp_path):
    for folder in "a/images", "a/monday", "b/images", "b/friday/noon":
        write_image(tmp_path / folder / "a.png", GREY)
    assert data.load_images(tmp_path).classes == ["a", "b"]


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
    if HAS_SYMLINKS:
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
    stranger = "Top" if TELLS_CASES_APART else "Tip"
    write_image(tmp_path / "test" / stranger / "a.png", GREY)
    with pytest.raises(ValueError, match=f"the class '{stranger}'"):
        data.load_images(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ["car", "train"],
        ["bullet train", "car", "test tube"],
        ["freight_train", "steam_train"],
        ["invalid", "valid"],
    ],
)
def test_a_class_may_be_called_train(tmp_path, names):
    assert data.load_images(write_image_folder(tmp_path, names=names)).classes == names


@pytest.mark.parametrize(
    ("train", "test", "ignored"),
    [
        ("training_set", "test_set", "single_prediction"),
        ("Train Data", "Test Data", "notes"),
        ("TrainImages", "TestImages", "notes"),
        ("TRAINDATA", "testimages", "notes"),
        ("catsTrain", "catsTest", "notes"),
        ("train", "eval", "train_old"),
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
        (["TrainImages", "TestImages"], "TrainImages must hold one folder"),
        (["train/a", "train/b", "test"], "test must hold one folder"),
        (["train/a", "train/b", "unseen/a"], "or a class beside unseen"),
        (["a", "b", "test"], "test could be a part or a class"),
        (["a", "b", "Test_Images/a"], "Test_Images could be a part or a class"),
        (["lernen/a", "lernen/b", "prüfen/a", "prüfen/b"], "prüfen both hold a and b"),
        (["a/train", "a/test", "b/train", "b/test"], "b both hold test and train"),
        (["a", "b", "unseen/a", "unseen/b"], "unseen both hold a and b"),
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
