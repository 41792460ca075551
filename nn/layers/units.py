"""The two single units that learned before backpropagation, each by its own rule."""

from __future__ import annotations

from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn import init
from nn.layers.linear import Linear


class _Unit(Linear):
    """Both rules are w += lr (target - output) x. They differ in which output they use."""

    __default_lr__: float

    def __init__(
        self, in_features: int, out_features: int = 1, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(in_features, out_features, True, device, dtype)

    def reset_parameters(self) -> None:
        """Go back to weights of 0."""
        init.zeros_(self.weight)
        init.zeros_(self.bias)

    @ag.no_grad()
    def fit(self, inputs: Any, targets: Any, epochs: int = 100, lr: float | None = None) -> list[float]:
        """Apply the rule to one example at a time, in order. Stop early after an epoch with no error.

        Returns each epoch's mean squared error, which for a perceptron is its share of mistakes.
        """
        inputs, targets = (ag.as_tensor(data).to(self.weight.dtype) for data in (inputs, targets))
        targets = targets[:, None] if targets.ndim == 1 else targets
        count = len(inputs)
        if not count or (inputs.shape, targets.shape) != (
            (count, self.in_features),
            (count, self.out_features),
        ):
            raise ValueError(
                f"{type(self).__name__}.fit needs (n, {self.in_features}) inputs and "
                f"(n, {self.out_features}) targets, not {tuple(inputs.shape)} and {tuple(targets.shape)}"
            )
        self.__check_targets__(targets)
        lr = self.__default_lr__ if lr is None else lr
        history: list[float] = []
        while len(history) < epochs and history[-1:] != [0]:
            total = 0.0
            for x, target in zip(inputs, targets, strict=True):
                error = target - self(x)
                self.weight.add_(lr * ag.outer(error, x))
                self.bias.add_(lr * error)
                total += error.square().mean().item()
            history.append(total / count)
        return history

    def __check_targets__(self, targets: Tensor) -> None:
        """Refuse targets that the unit cannot give."""


class Perceptron(_Unit):
    """Rosenblatt's unit, step(w x + b), with targets of 0 or 1. It changes only when it is wrong."""

    __default_lr__ = 1.0

    def forward(self, input: Tensor) -> Tensor:
        return F.step(super().forward(input))

    def predict(self, input: Tensor) -> Tensor:
        """The class, 0 or 1."""
        return self(input).detach()

    def __check_targets__(self, targets: Tensor) -> None:
        if ((targets != 0) & (targets != 1)).any():
            raise ValueError("Perceptron.fit needs targets of 0 or 1")


class Adaline(_Unit):
    """Widrow and Hoff's unit, w x + b. Its rule is stochastic gradient descent on half the squared error."""

    __default_lr__ = 0.01

    def predict(self, input: Tensor, threshold: float = 0.5) -> Tensor:
        """The class, 0 or 1. For a unit that was fitted to targets of -1 and 1, give a threshold of 0."""
        return F.step(self(input).detach() - threshold)
