"""The options that shape a training run, and the optimizer, schedule and augmentation that they name."""

import argparse
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import autograd as ag
import optim
from nn import models
from nn.data.augment import Flip, Rotate, Shift, Step

# Each optimizer, and a learning rate that suits it.
OPTIMIZERS: dict[str, tuple[Callable[..., optim.Optimizer], float]] = {
    "adam": (optim.Adam, 2e-3),
    "adamw": (optim.AdamW, 2e-3),
    "sgd": (
        lambda parameters, **options: optim.SGD(parameters, momentum=0.9, nesterov=True, **options),
        0.03,
    ),
    "rmsprop": (optim.RMSprop, 1e-3),
    "adagrad": (optim.Adagrad, 1e-2),
    "adadelta": (optim.Adadelta, 1.0),
    "adamax": (optim.Adamax, 4e-3),
    "nadam": (optim.NAdam, 2e-3),
    "radam": (optim.RAdam, 4e-3),
}

COMPILING = {"auto": None, "on": True, "off": False}

WARM_UP = 0.25


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def _one_cycle(done: float) -> float:
    return 0.04 + 0.96 * done / WARM_UP if done < WARM_UP else _cosine((done - WARM_UP) / (1 - WARM_UP))


# The factor on the rate, from the fraction of the run that is done. So a run can be resumed with more epochs.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": _cosine,
    "onecycle": _one_cycle,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
    "constant": lambda done: 1.0,
}


class _StretchableSchedule(optim.lr_scheduler.LambdaLR):
    """Resumes at the rate that its formula gives now: the saved one may be a shorter run's final 0."""

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.step(self.last_epoch)


@dataclasses.dataclass(frozen=True)
class Settings:
    """One field for each option of `numbagrad train`, with its default."""

    model: str = "cnn"
    width: float = 1.0
    data: str = "digits"
    image_size: int | None = None
    augment: str | None = None
    epochs: int = 15
    batch_size: int = 32
    optimizer: str = "adam"
    lr: float | None = None
    weight_decay: float | None = None
    schedule: str = "cosine"
    patience: int | None = None
    seed: int = 0
    compile: str = "auto"

    @classmethod
    def given_in(cls, args: argparse.Namespace) -> dict[str, Any]:
        """The settings that the command line names."""
        given = {field.name: getattr(args, field.name) for field in dataclasses.fields(cls)}
        return {name: value for name, value in given.items() if value is not None}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Settings":
        """Settings from run.json, checked as the command line's are."""
        parser = argparse.ArgumentParser(exit_on_error=False)
        add_options(parser)
        fields = dataclasses.asdict(cls(**saved))
        words = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items() if value is not None]
        try:
            return cls(**cls.given_in(parser.parse_args(words))).with_rate()
        except argparse.ArgumentError as error:
            raise ValueError(error) from error

    def with_rate(self) -> "Settings":
        """These settings, with the optimizer's own learning rate if none was chosen."""
        return dataclasses.replace(self, lr=self.lr or OPTIMIZERS[self.optimizer][1])

    def make_optimizer(self, parameters: Iterable[ag.Tensor]) -> optim.Optimizer:
        """The optimizer, for these parameters."""
        decay = {} if self.weight_decay is None else {"weight_decay": self.weight_decay}
        return OPTIMIZERS[self.optimizer][0](parameters, lr=self.lr, **decay)

    def make_scheduler(self, optimizer: optim.Optimizer, batches: int) -> optim.lr_scheduler.LRScheduler:
        """The schedule, to be stepped after each of an epoch's `batches`."""
        factor, steps = SCHEDULES[self.schedule], self.epochs * batches
        return _StretchableSchedule(optimizer, lambda step: factor(step / steps))

    def make_augmentation(self, side: int) -> list[Step]:
        """The steps that `--augment` names, for images whose shorter side is `side`."""
        amounts, steps = _amounts(self.augment) if self.augment else {}, list[Step]()
        if "flip" in amounts:
            steps.append(Flip())
        if "rotate" in amounts:
            steps.append(Rotate(amounts["rotate"] or 10))
        if "shift" in amounts:
            if (pixels := amounts["shift"] or max(1, side // 12)) >= side:
                raise ValueError(f"a shift by {pixels} pixels leaves nothing of an image of {side}")
            steps.append(Shift(pixels))
        return steps


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add an option for each setting. One that is not given is None, so that a resumed run keeps its own."""

    def add(name: str, metavar: str, read: Callable[[str], Any], text: str, **more: Any) -> None:
        default = getattr(Settings, name.replace("-", "_"))
        text += "" if default is None else f" (default: {default})"
        parser.add_argument(f"--{name}", metavar=metavar, type=read, help=text, **more)

    count, positive = number(int, 1), number(float, math.ulp(0))
    add("model", "M", _one_of(models.CLASSIFIERS), ", ".join(models.CLASSIFIERS))
    add("width", "X", positive, "scales the width of the model's layers")
    add(
        "data",
        "D",
        str,
        "digits, mnist, fashion-mnist, cifar10, an .npz, or a folder: IDX, CIFAR, or images by class",
    )
    add("image-size", "N", count, "stretch the images to N by N pixels")
    steps = "any of flip, rotate[=DEGREES] and shift[=PIXELS], joined by commas; alone it means shift"
    add("augment", "STEPS", _augmentation, steps, nargs="?", const="shift")
    add("epochs", "N", count, "passes over the training images")
    add("batch-size", "N", count, "images in a step, over all MPI ranks")
    add("optimizer", "O", _one_of(OPTIMIZERS), ", ".join(OPTIMIZERS))
    add("lr", "X", positive, "the highest learning rate (default: one that suits the optimizer)")
    add("weight-decay", "X", number(float, 0), "the optimizer's weight decay (default: 0, or 0.01 for adamw)")
    add("schedule", "S", _one_of(SCHEDULES), ", ".join(SCHEDULES))
    add(
        "patience",
        "N",
        count,
        "stop after N epochs without a better validation loss, and keep the best weights",
    )
    add("seed", "N", number(int, 0), "decides the first weights, the order of the images and any split")
    add("compile", "C", _one_of(COMPILING), "run each step as one program: on, off, or auto where it pays")


def number(kind: type, least: float) -> Callable[[str], Any]:
    """Reads an option that is a finite `int` or `float`, at least `least`."""

    def read(text: str) -> Any:
        try:
            if least <= (value := kind(text)) < math.inf:
                return value
        except ValueError:
            pass
        wanted = f"{'whole ' if kind is int else ''}number {'above 0' if least else 'of 0 or more'}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {wanted}")

    return read


def _one_of(names: Iterable[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in names:
            raise argparse.ArgumentTypeError(f"there is no {text!r}; choose from {', '.join(names)}")
        return text.lower()

    return read


def _augmentation(text: str) -> str:
    _amounts(text)
    return text


def _amounts(text: str) -> dict[str, int | None]:
    """`{"flip": None, "shift": 2}` from "flip,shift=2"."""
    amounts = {}
    for step in text.split(","):
        name, _, amount = step.strip().partition("=")
        name = _one_of(["flip", "rotate", "shift"])(name)
        if name == "flip" and amount:
            raise argparse.ArgumentTypeError("flip takes no amount")
        amounts[name] = number(int, 1)(amount) if amount else None
        if name == "rotate" and (amounts[name] or 0) > 180:
            raise argparse.ArgumentTypeError("rotate takes at most 180 degrees")
    return amounts
