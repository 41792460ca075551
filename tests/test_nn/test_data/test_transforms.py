import io

import numpy as np
import pytest
from PIL import Image

import autograd as ag
from nn import data
from nn.data import transforms as T

PIXELS = np.random.default_rng(0).integers(1, 256, (6, 9, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


def test_to_tensor_and_normalize():
    tensor = T.Compose([T.ToTensor(), T.Normalize((0.1, 0.2, 0.3), (0.5,))])(PICTURE)
    assert tensor.dtype == ag.float32
    expected = ((PIXELS / 255 - (0.1, 0.2, 0.3)) / 0.5).transpose(2, 0, 1)
    np.testing.assert_allclose(tensor.numpy(), expected, atol=1e-6)
    assert T.ToTensor()(T.Grayscale()(PICTURE)).shape == (1, 6, 9)
    assert np.array_equal(T.ToPILImage()(T.ToTensor()(PIXELS)), PIXELS)


@pytest.mark.parametrize(
    ("resize", "shape"),
    [
        (T.Resize(4), (4, 6)),
        (T.Resize([5]), (5, 7)),
        (T.Resize((7, 3)), (7, 3)),
        (T.Resize(10, max_size=12), (8, 12)),
    ],
)
def test_resize_of_images_and_tensors(resize, shape):
    expected = np.asarray(PICTURE.resize(shape[::-1], Image.Resampling.BILINEAR))
    assert np.array_equal(resize(PICTURE), expected)
    np.testing.assert_allclose(
        resize(T.ToTensor()(PICTURE)).numpy(), expected.transpose(2, 0, 1) / 255, atol=0.005
    )


def test_centre_crop_rounds_half_to_even_and_pads():
    assert np.array_equal(T.CenterCrop((3, 4))(PICTURE), PIXELS[2:5, 2:6])
    assert np.array_equal(T.CenterCrop((9, 9))(PICTURE), np.pad(PIXELS, [(1, 2), (0, 0), (0, 0)]))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_random_crop_takes_every_window_of_the_padded_image(mode):
    ag.manual_seed(0)
    fill = {"constant_values": 7} if mode == "constant" else {}
    padded = np.pad(PIXELS, [(2, 2), (1, 1), (0, 0)], mode, **fill)
    windows = {padded[top : top + 8, left : left + 9].tobytes() for top in range(3) for left in range(3)}
    crop = T.RandomCrop((8, 9), padding=(1, 2), fill=7, padding_mode=mode)
    assert {crop(PICTURE).tobytes() for _ in range(80)} == windows


def test_random_crop_of_a_small_image():
    assert T.RandomCrop(8, pad_if_needed=True)(PICTURE).size == (8, 8)
    with pytest.raises(ValueError, match="cannot cut"):
        T.RandomCrop(8)(PICTURE)


def test_random_resized_crop():
    square = T.RandomResizedCrop(3, scale=(1 / 6, 1 / 6), ratio=(1, 1))
    windows = {PIXELS[top : top + 3, left : left + 3].tobytes() for top in range(4) for left in range(7)}
    ag.manual_seed(0)
    assert {square(PICTURE).tobytes() for _ in range(300)} == windows
    assert np.array_equal(T.RandomResizedCrop(6, scale=(1, 1), ratio=(1, 1))(PICTURE), PIXELS[:, 1:7])


def test_random_rotation():
    assert np.array_equal(T.RandomRotation((90, 90), expand=True)(PICTURE), np.rot90(PIXELS))
    assert T.RandomRotation((45, 45), fill=9)(PICTURE).getpixel((0, 0)) == (9, 9, 9)
    assert T.RandomRotation((45, 45), fill=0.5)(T.ToTensor()(PICTURE))[:, 0, 0].tolist() == [0.5] * 3


def test_flip():
    assert np.array_equal(T.RandomHorizontalFlip(1)(PICTURE), PIXELS[:, ::-1])
    assert np.array_equal(T.RandomHorizontalFlip(0)(PICTURE), PIXELS)


@pytest.mark.parametrize(
    "transform",
    [
        T.ToTensor(),
        T.Compose(
            [T.RandomHorizontalFlip(1), T.RandomCrop(12, padding=2), T.ToTensor(), T.Normalize(0.3, 0.2)]
        ),
        T.Compose([T.ToTensor(), T.Normalize(0.3, 0.2), T.RandomCrop(10, padding=1)]),
        T.Compose([T.Resize(5), T.ToTensor(), T.Lambda(lambda x: 1 - x)]),
    ],
)
def test_a_batch_equals_its_examples(transform):
    digits = data.datasets.Digits(train=False, transform=transform)
    ((images, labels),) = data.DataLoader(digits, batch_sampler=[[5, 0, 9]])
    one_by_one = data.default_collate([digits[index] for index in (5, 0, 9)])
    np.testing.assert_allclose(images.numpy(), one_by_one[0].numpy(), atol=1e-6)
    assert (images.dtype, labels.dtype, labels.tolist()) == (ag.float32, ag.int64, one_by_one[1].tolist())


def test_make_grid():
    images = np.arange(1, 4, dtype=np.float32).reshape(3, 1, 1, 1) * np.ones((1, 2), np.float32)
    expected = [[9] * 7, [9, 1, 1, 9, 2, 2, 9], [9] * 7, [9, 3, 3, 9, 9, 9, 9], [9] * 7]
    assert data.make_grid(images, nrow=2, padding=1, pad_value=9).tolist() == [expected] * 3
    assert data.make_grid(list(images), padding=0, normalize=True)[0].tolist() == [[0, 0, 0.5, 0.5, 1, 1]]
    assert data.make_grid(images, padding=0, normalize=True, value_range=(0, 2))[0, 0, ::2].tolist() == [
        0.5,
        1,
        1,
    ]
    assert data.make_grid(images[0]).shape == (3, 1, 2)


def test_save_image_round_trips():
    file = io.BytesIO()
    data.save_image(T.ToTensor()(PICTURE).requires_grad_(), file, format="png")
    assert np.array_equal(Image.open(file), PIXELS)
