import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import autograd as ag
from nn import data
from nn.data import augment


def pictures(count=6, channels=2, height=5, width=7):
    return np.random.default_rng(0).integers(1, 256, (count, channels, height, width), np.uint8)


STEPS = st.sampled_from(
    [
        augment.Flip(),
        augment.Flip(vertical=True),
        augment.Shift(2),
        augment.Crop(5, 1),
        augment.Rotate((180, 180)),
    ]
)


@given(st.lists(STEPS, min_size=1, max_size=4), st.integers(0, 5), st.integers(0, 99))
def test_masks_move_with_their_images_and_the_input_is_untouched(steps, count, seed):
    images = pictures(count)
    masks = images[:, 1].astype(np.int64)
    moved, moved_masks = augment.Pipeline(*steps)(images, masks, generator=ag.Generator().manual_seed(seed))
    assert (moved.dtype, moved_masks.dtype) == (ag.uint8, ag.int64)
    assert moved[:, 1].tolist() == moved_masks.tolist()
    assert np.array_equal(images, pictures(count)) and np.array_equal(masks, images[:, 1])


def test_flip_mirrors_each_image_on_its_own():
    images = pictures(400)
    flipped = augment.Flip(0.25)(images, generator=ag.Generator()).numpy()
    mirrored, same = ((flipped == other).all((1, 2, 3)) for other in (images[..., ::-1], images))
    assert (mirrored | same).all() and mirrored.mean() == pytest.approx(0.25, abs=0.07)


def test_shift_reaches_every_offset_and_no_other():
    images = np.zeros((400, 1, 7, 9), np.uint8)
    images[:, :, 3, 4] = 1
    shifted, masks = augment.Shift(2, mask_fill=-100)(
        images, np.zeros((400, 7, 9), int), generator=ag.Generator()
    )
    offsets = np.argwhere(shifted.numpy())[:, 2:] - (3, 4)
    assert set(map(tuple, offsets)) == {(y, x) for y in range(-2, 3) for x in range(-2, 3)}
    assert (masks == 0).sum((1, 2)).tolist() == ((7, 9) - abs(offsets)).prod(1).tolist()
    assert set(masks.numpy().flat) == {0, -100}


def test_a_quarter_turn_is_exact():
    images = pictures(width=5)
    assert np.array_equal(augment.Rotate((90, 90))(images).numpy(), np.rot90(images, axes=(2, 3)))


@pytest.mark.parametrize("angle", [17, -50])
def test_rotation_agrees_with_pillow(angle):
    images = pictures(1, 1, 15, 21).astype(np.float32)
    turned, mask = augment.Rotate((angle, angle))(images, images[:, 0])
    picture = Image.fromarray(images[0, 0])
    inside = np.s_[4:-4, 6:-6]  # Pillow does not blend at the edge
    expected = np.asarray(picture.rotate(angle, Image.Resampling.BILINEAR))
    np.testing.assert_allclose(turned.numpy()[0, 0][inside], expected[inside], atol=0.01)
    assert np.mean(mask.numpy()[0] == np.asarray(picture.rotate(angle))) > 0.99


def test_normalize():
    images = pictures()
    expected = (images / 255 - np.reshape([0.5, 0.1], (2, 1, 1))) / 0.25
    np.testing.assert_allclose(augment.Normalize([0.5, 0.1], 0.25)(images).numpy(), expected, atol=1e-6)


def test_a_data_set_moves_masks_but_not_labels():
    images = pictures()
    for targets, expected in (images[:, 0], images[:, 0, :, ::-1]), (np.arange(6), np.arange(6)):
        flipped = augment.Augmented(data.TensorDataset(images, targets), augment.Flip(1))
        ((inputs, outputs),) = data.DataLoader(flipped, 6)
        assert np.array_equal(inputs.numpy(), images[..., ::-1]) and np.array_equal(outputs.numpy(), expected)
        assert flipped[2][1].tolist() == expected[2].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: augment.Flip()(pictures()[0]), r"\(N, C, H, W\)"),
        (lambda: augment.Flip()(pictures(), np.zeros((6, 7, 5))), "do not fit"),
        (lambda: augment.Crop(8, 1)(pictures()), "cannot crop"),
        (lambda: augment.Shift(-1), "negative"),
        (lambda: augment.Normalize([0, 0, 0])(pictures(channels=1)), "1 channels"),
        (lambda: augment.Normalize(0, 0), "std"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
