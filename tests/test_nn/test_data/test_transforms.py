import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import autograd as ag
import nn
from nn import data
from nn.data import transforms as T
from nn.data.transforms import functional as TF

PIXELS = np.random.default_rng(0).integers(1, 256, (6, 9, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
Mode = T.InterpolationMode
FILTERS = [Mode.BOX, Mode.BILINEAR, Mode.HAMMING, Mode.BICUBIC, Mode.LANCZOS]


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


MOVES = [
    T.RandomHorizontalFlip(),
    T.CenterCrop((3, 12)),
    T.RandomCrop(7, padding=(1, 2, 0, 3), fill=0),
    T.RandomCrop(12, pad_if_needed=True, padding_mode="symmetric"),
    T.RandomCrop(5, padding=(-1, 2), padding_mode="reflect"),
    T.Resize((4, 20), Mode.NEAREST_EXACT),
    T.RandomResizedCrop(1, interpolation=Mode.NEAREST_EXACT),
    T.RandomRotation((180, 180)),
]


@pytest.mark.parametrize("transform", MOVES)
@pytest.mark.parametrize(
    "values",
    [
        np.arange(55) + 2**62,
        np.arange(55, dtype=np.uint64) + 2**63,
        np.arange(55, dtype=np.int8) - 100,
        np.arange(55) % 2 == 0,
        np.resize([0.1, 1e300, np.nan, -np.inf, 1e-300], 55),
    ],
    ids=lambda values: str(values.dtype),
)
def test_moving_pixels_keeps_their_dtype_and_values(transform, values):
    places = np.arange(1, 55, dtype=np.uint8).reshape(6, 9)
    values = np.concatenate([np.zeros(1, values.dtype), values[1:]])  # place 0 is the outside
    for seed in range(3):
        ag.manual_seed(seed)
        expected = values[np.asarray(transform(Image.fromarray(places)))]
        ag.manual_seed(seed)
        tensor = ag.tensor(values[places][None])
        moved = transform(tensor)
        np.testing.assert_array_equal(moved.numpy(), expected[None], strict=True)
        assert not np.shares_memory(moved.numpy(), tensor.numpy())


def test_a_fill_for_each_channel():
    padded = T.RandomCrop(3, padding=1, fill=(1, 2, 3))(ag.zeros(3, 1, 1))
    assert (padded[:, 0, 0].tolist(), padded[:, 1, 1].tolist()) == ([1, 2, 3], [0, 0, 0])
    for mode in Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC:
        turned = T.RandomRotation((45, 45), mode, fill=(1, 2, 3))(ag.zeros(2, 3, 21, 21, dtype=ag.uint8))
        assert (turned.dtype, turned[:, :, 0, 0].tolist()) == (ag.uint8, [[1, 2, 3]] * 2)
    assert TF.pad(ag.zeros(1, 1, dtype=ag.int64), 1, 2**60 + 1)[0, 0].item() == 2**60 + 1


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "I;16", "F"])
def test_padding_keeps_a_pillow_images_mode(mode):
    picture = PICTURE.convert("L").convert(mode)
    padded = TF.pad(picture, 1, padding_mode="edge")
    assert (padded.mode, padded.getpalette()) == (mode, picture.getpalette())
    assert np.array_equal(np.asarray(padded)[1:-1], np.asarray(picture)[:, [0, *range(9), 8]])


@given(st.sampled_from(FILTERS), st.integers(1, 20), st.integers(1, 20))
def test_a_float_tensor_is_blended_as_pillow_blends(mode, height, width):
    plane = PIXELS[..., 0].astype(np.float32)
    expected = Image.fromarray(plane).resize((width, height), int(mode))
    np.testing.assert_allclose(T.Resize((height, width), mode)(ag.tensor(plane)).numpy(), expected, atol=1e-3)


def test_blended_whole_numbers_are_rounded_and_do_not_wrap():
    assert T.Resize((1, 4))(ag.tensor([[[0, 1]]])).tolist() == [[[0, 0, 1, 1]]]
    for dtype in np.uint8, np.int16, np.uint64:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edge = T.Resize((1, 16), Mode.BICUBIC)(ag.tensor(np.array([[low, low, high, high]], dtype))).numpy()
        assert edge.dtype == dtype and (edge[0, :6] == low).all() and (edge[0, 10:] > 0.999 * high).all()


@pytest.mark.parametrize("value", [16777217, 1e300, 0.1])
@pytest.mark.parametrize(
    "blend",
    [T.Resize((5, 13)), T.RandomRotation(30, Mode.BILINEAR), lambda x: data.augment.Rotate(30)(x[None])[0]],
)
def test_a_flat_image_keeps_its_value(blend, value):
    flat = np.full((1, 9, 9), value)
    blended = blend(ag.tensor(flat)).numpy()
    assert blended.dtype == flat.dtype
    np.testing.assert_allclose(blended[0, 3:5, 3:6], value, rtol=1e-14)


def test_a_nan_spreads_no_further_than_its_window():
    row = ag.tensor([[1.0, 1.0, 1.0, float("nan")]])
    assert T.Resize((1, 8))(row).isnan()[0].tolist() == [False] * 5 + [True] * 3
    assert T.RandomRotation((0, 0), Mode.BILINEAR)(row).isnan()[0].tolist() == [False] * 3 + [True]


def test_nearest_picks_by_the_corner_and_nearest_exact_by_the_centre():
    row = ag.arange(6)[None]
    assert T.Resize((1, 2), Mode.NEAREST)(row).tolist() == [[0, 3]]
    assert T.Resize((1, 2), Mode("nearest-exact"))(row).tolist() == [[1, 4]]
    assert T.Resize((1, 2), antialias=False)(row**2).tolist() == [[1, 16]]


def test_grayscale_of_a_tensor():
    colours = ag.eye(3, dtype=ag.float64)[:, None]
    assert T.Grayscale(3)(colours).tolist() == [[[0.2989, 0.587, 0.114]]] * 3
    grey = T.Grayscale()((255 * colours[None]).to(ag.uint8))
    assert (grey.dtype, grey.tolist()) == (ag.uint8, [[[[76, 149, 29]]]])


def test_rotation_of_a_tensor():
    square = PIXELS[:, :6].transpose(2, 0, 1)
    for mode in Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC:
        assert np.array_equal(TF.rotate(ag.tensor(square), 90, mode).numpy(), np.rot90(square, axes=(1, 2)))
    wide = ag.arange(8).reshape(2, 4)
    assert TF.rotate(wide, -90, expand=True).tolist() == np.rot90(wide.numpy(), -1).tolist()
    assert TF.rotate(wide, 180, center=(1, 1), fill=9).tolist() == [[5, 4, 9, 9], [1, 0, 9, 9]]


@pytest.mark.parametrize("mode", ["I;16", "I;16L", "I;16B"])
def test_to_tensor_of_16_bits_in_either_byte_order(mode):
    content = np.array([1, 256, 1000], ">u2" if mode == "I;16B" else "<u2").tobytes()
    assert T.ToTensor()(Image.frombytes(mode, (3, 1), content)).tolist() == [[[1, 256, 1000]]]


def test_to_tensor_gives_the_default_dtype():
    ag.set_default_dtype(ag.float64)
    try:
        images, _ = next(iter(data.DataLoader(data.datasets.Digits(transform=T.ToTensor()))))
        assert (images.dtype, T.ToTensor()(PIXELS)[0].tolist()) == (
            ag.float64,
            (PIXELS[..., 0] / 255).tolist(),
        )
    finally:
        ag.set_default_dtype(ag.float32)


def test_to_pil_image_takes_a_mode():
    assert T.ToPILImage("F")(ag.tensor([[2.5]])).getpixel((0, 0)) == 2.5
    picture = T.ToPILImage("HSV")(PIXELS)
    assert picture.mode == "HSV" and np.array_equal(picture, PIXELS)


def test_transforms_are_layers_with_gradients():
    layers = nn.Sequential(
        *(T.Resize((5, 4)), T.RandomRotation((20, 20), Mode.BILINEAR), T.CenterCrop((3, 6))),
        *(T.RandomHorizontalFlip(1), T.Grayscale(), T.Normalize(0, 2)),
    )
    image = ag.tensor(PIXELS.transpose(2, 0, 1) / 255, requires_grad=True)
    total = layers(image).sum()
    total.backward()
    assert (image.grad * image).sum().item() == pytest.approx(total.item())  # true of any linear map


@pytest.mark.parametrize(
    ("base", "argument", "choice", "expected"),
    [
        (T.RandomCrop, 2, (1, 3, 2, 2), PIXELS[1:3, 3:5]),
        (T.RandomResizedCrop, 2, (1, 3, 2, 2), PIXELS[1:3, 3:5]),
        (T.RandomRotation, 0, 180, PIXELS[::-1, ::-1]),
    ],
)
def test_get_params_makes_the_choice(base, argument, choice, expected):
    methods = {"get_params": staticmethod(lambda *_: choice), "plan": None, "resize": None, "_pad": None}
    assert np.array_equal(type("Mine", (base,), methods)(argument)(PICTURE), expected)


@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        *(
            (base, [1])
            for base in (T.RandomCrop, T.RandomHorizontalFlip, T.Resize, T.CenterCrop, T.Grayscale)
        ),
        *((T.RandomResizedCrop, [1]), (T.RandomRotation, [1]), (T.Normalize, [0, 1])),
    ],
)
@pytest.mark.parametrize("by", ["subclass", "assignment", "hook"])
def test_a_changed_forward_is_called_for_batches_too(base, arguments, by):
    def sevens(*_):
        return ag.full((2,), 7)

    transform = (type("Mine", (base,), {"forward": sevens}) if by == "subclass" else base)(*arguments)
    if by == "assignment":
        transform.forward = sevens
    if by == "hook":
        transform.register_forward_hook(sevens)
    digits = data.datasets.Digits(False, T.Compose([T.ToTensor(), transform]))
    assert next(iter(data.DataLoader(digits, 1)))[0].tolist() == [[7, 7]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TF.pad(ag.zeros(3, 2, 2), 1, (1, 2)), "each of the 3 channels"),
        (lambda: TF.rotate(PICTURE, 1, fill=(1, 2)), "each of the 3 channels"),
        (lambda: TF.pad(ag.zeros(2, 2, dtype=ag.uint8), 1, -100), "-100 does not fit pixels of uint8"),
        (lambda: data.augment.Shift(1, -100)(PIXELS[None], PIXELS[None]), "-100 does not fit"),
        (lambda: TF.pad(PICTURE, -3), "leaves nothing"),
        (lambda: T.Grayscale()(ag.zeros(4, 2, 2)), "1 or 3"),
        (lambda: T.Grayscale()(Image.new("I;16", (1, 1), 1000)), "would clip"),
        (lambda: T.Resize(2)(PIXELS), "not ndarray"),
        (lambda: T.Resize(2)(ag.zeros(3)), r"\(3,\)"),
        (lambda: T.ToPILImage("RGBA")(PIXELS), "does not fit 3 channels"),
        (lambda: T.RandomRotation(5, Mode.BOX)(PICTURE), "not BOX"),
        (lambda: T.Normalize(0, 1e-60)(ag.zeros(1, 1, 1)), "must not be 0"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_transforms_pickled_by_0_1_0_give_what_they_gave():
    # Each with its result for PICTURE after `manual_seed(0)`.
    for transform, expected in pickle.loads(Path(__file__).with_name("transforms-0.1.0.pickle").read_bytes()):
        ag.manual_seed(0)
        assert np.array_equal(transform(PICTURE), expected), repr(transform)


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
