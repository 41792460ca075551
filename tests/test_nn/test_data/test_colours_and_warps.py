import colorsys
import pickle

import numpy as np
import pytest
from PIL import Image

import autograd as ag
from nn.data import datasets, transforms
from nn.data.transforms import functional as TF
from nn.data.transforms import v2

PIXELS = np.random.default_rng(0).integers(256, size=(3, 9, 9), dtype=np.uint8)


@pytest.mark.parametrize("turn", [-0.5, -0.1, 0.3])
def test_a_hue_turns_as_in_pythons_colorsys(turn):
    colours = PIXELS.reshape(3, -1).T / 255
    wanted = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in map(colorsys.rgb_to_hsv, *colours.T)]
    got = TF.adjust_hue(ag.tensor(PIXELS / 255), turn)
    np.testing.assert_allclose(got.reshape(3, -1).T.numpy(), wanted, atol=1e-12)


def test_warps_by_whole_pixels_only_move_them():
    for image in ag.tensor(PIXELS), Image.fromarray(PIXELS.transpose(1, 2, 0)):
        turned, moved = TF.affine(image, 90, (0, 0), 1, 0), TF.affine(image, 0, (2, 0), 1, 0, fill=7)
        corners = [[0, 0], [9, 0], [9, 9], [0, 9]]
        viewed = TF.perspective(image, corners, corners[1:] + corners[:1], 0)
        turned, moved, viewed = (v2.ToImage()(x).numpy() for x in (turned, moved, viewed))
        assert (turned == np.rot90(PIXELS, -1, (1, 2))).all() and (viewed == turned).all()
        assert (moved[..., 2:] == PIXELS[..., :-2]).all() and (moved[..., :2] == 7).all()


def test_colour_changes_have_gradients():
    x = ag.tensor(PIXELS[:, :3, :4] / 600 + 0.3, requires_grad=True)
    for change in TF.adjust_hue, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_sharpness:
        assert ag.gradcheck(lambda x, change=change: change(x, 0.4), (x,))


@pytest.mark.parametrize(
    "transform",
    [
        *[transforms.ColorJitter(0.5, 0.5, 0.5, 0.2), transforms.ColorJitter(), transforms.GaussianBlur(3)],
        *[
            transforms.RandAugment(),
            transforms.TrivialAugmentWide(),
            transforms.RandomErasing(value="random"),
        ],
        *[transforms.RandomAffine(9, shear=(0, 1, 2, 3)), transforms.RandomPerspective()],
        *[transforms.RandomGrayscale(0.5), transforms.RandomSolarize(99), transforms.RandomPosterize(2)],
        transforms.RandomOrder([transforms.RandomApply([TF.invert]), transforms.RandomVerticalFlip()]),
        transforms.RandomChoice([transforms.RandomEqualize(), transforms.RandomAutocontrast()], [1, 3]),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_random_transform_follows_the_seed_and_spares_its_input(transform):
    image, runs = ag.tensor(PIXELS), []
    for each in transform, pickle.loads(pickle.dumps(transform)):
        ag.manual_seed(0)
        runs.append([each(image).add_(1) for _ in range(12)])
    assert all(
        x.equal(y) and (x.shape, x.dtype) == (image.shape, ag.uint8) for x, y in zip(*runs, strict=True)
    )
    assert (image.numpy() == PIXELS).all()


def test_fake_data_is_the_same_each_time():
    data = datasets.FakeData(20, (3, 5, 4), 3, v2.Compose([v2.ToImage(), v2.ToDtype(ag.float32, scale=True)]))
    images, labels = zip(*data, strict=True)
    assert len(images) == 20 and set(labels) == {0, 1, 2} and images[0].shape == (3, 5, 4)
    assert images[3].equal(data[3][0]) and not images[3].equal(images[4]) and images[0].max() <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: transforms.ColorJitter(hue=0.6), "hue must be a range"),
        (lambda: transforms.ColorJitter(-1), "brightness must be a range"),
        (lambda: transforms.GaussianBlur(4), "odd sizes"),
        (lambda: transforms.RandomInvert(2), "p must be from 0 to 1"),
        (lambda: TF.adjust_brightness(ag.zeros(2, 3, 3), 1), "1 or 3"),
    ],
)
def test_bad_settings(call, message):
    with pytest.raises(ValueError, match=message):
        call()
