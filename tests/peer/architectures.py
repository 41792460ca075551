"""Networks in plain PyTorch, as functions of a state dict and an input."""

import torch
import torch.nn.functional as F


def linear(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])


def conv(state, name, x, stride=1, padding=None):
    weight = state[f"{name}.weight"]
    padding = weight.shape[-1] // 2 if padding is None else padding
    return F.conv2d(x, weight, state.get(f"{name}.bias"), stride, padding)


def norm(state, name, x, training, eps=1e-5):
    fields = (state[f"{name}.{field}"] for field in ("running_mean", "running_var", "weight", "bias"))
    return F.batch_norm(x, *fields, training, eps=eps)


def dense(state, names, x):
    x = x.flatten(1)
    for name in names[:-1]:
        x = linear(state, name, x).relu()
    return linear(state, names[-1], x)


def mlp(state, x, training):
    return dense(state, [1, 3, 5], x)


def lenet5(state, x, training):
    x = F.max_pool2d(conv(state, 0, x).relu(), 2)
    return dense(state, [7, 9, 11], F.max_pool2d(conv(state, 3, x, padding=0).relu(), 2))


def alexnet(state, x, training):
    x = F.max_pool2d(conv(state, "features.0", x, stride=4, padding=2).relu(), 3, 2)
    x = F.max_pool2d(conv(state, "features.3", x).relu(), 3, 2)
    for index in (6, 8, 10):
        x = conv(state, f"features.{index}", x).relu()
    x = F.adaptive_avg_pool2d(F.max_pool2d(x, 3, 2), 6)
    return dense(state, [f"classifier.{index}" for index in (1, 4, 6)], x)


def vgg11(state, x, training):
    for stage in ([0], [3], [6, 8], [11, 13], [16, 18]):
        for index in stage:
            x = conv(state, f"features.{index}", x).relu()
        x = F.max_pool2d(x, 2)
    return dense(state, [f"classifier.{index}" for index in (0, 3, 6)], F.adaptive_avg_pool2d(x, 7))


def googlenet(state, x, training):
    def unit(name, x, stride=1):
        return norm(state, f"{name}.bn", conv(state, f"{name}.conv", x, stride), training, 0.001).relu()

    def pool(x, size=3):
        return F.max_pool2d(x, size, 2, ceil_mode=True)

    x = unit("conv3", unit("conv2", pool(unit("conv1", x, 2))))
    for number, letters, size in [(3, "ab", 3), (4, "abcde", 3), (5, "ab", 2)]:
        x = pool(x, size)
        for letter in letters:
            branch = f"inception{number}{letter}.branch"
            reduced = [unit(f"{branch}{i}.1", unit(f"{branch}{i}.0", x)) for i in (2, 3)]
            x = torch.cat(
                [unit(f"{branch}1", x), *reduced, unit(f"{branch}4.1", F.max_pool2d(x, 3, 1, 1))], 1
            )
    return linear(state, "fc", x.mean((2, 3)))


def resnet(state, x, training):
    """Any ImageNet ResNet: the keys tell the depth, the kind of block and the stem."""
    small_stem = state["conv1.weight"].shape[-1] == 3
    x = norm(state, "bn1", conv(state, "conv1", x, 1 if small_stem else 2), training).relu()
    x = x if small_stem else F.max_pool2d(x, 3, 2, 1)
    for block in sorted(key.removesuffix(".conv1.weight") for key in state if key.endswith(".conv1.weight")):
        stride = 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1
        shortcut = x
        if f"{block}.downsample.0.weight" in state:
            shortcut = norm(
                state, f"{block}.downsample.1", conv(state, f"{block}.downsample.0", x, stride), training
            )
        for i, step in enumerate([1, stride, 1] if f"{block}.conv3.weight" in state else [stride, 1], 1):
            x = conv(state, f"{block}.conv{i}", x if i == 1 else x.relu(), step)
            x = norm(state, f"{block}.bn{i}", x, training)
        x = (x + shortcut).relu()
    return linear(state, "fc", x.mean((2, 3)))
