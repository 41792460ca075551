"""Mixed precision, as scripts ask for it. Everything is computed in float32, so nothing needs scaling."""

from __future__ import annotations

import contextlib
from typing import Any, TypeVar

_T = TypeVar("_T")


class autocast(contextlib.ContextDecorator):
    """A block, or a decorator, that changes nothing: ops keep their inputs' precision."""

    def __init__(self, device_type: Any = "cpu", dtype: Any = None, *options: Any, **named: Any) -> None:
        pass

    def __enter__(self) -> autocast:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """False, also inside `autocast`."""
    return False


def custom_fwd(fwd: Any = None, **options: Any) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return custom_fwd if fwd is None else fwd


custom_bwd = custom_fwd


class GradScaler:
    """A scaler whose scale stays 1.

    As in PyTorch on a machine without a GPU, it is enabled only for the device "cpu". It then skips a step
    whose gradients are not finite.
    """

    def __init__(
        self,
        device: Any = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and str(device) == "cpu"

    def scale(self, outputs: _T) -> _T:
        """The loss as it is."""
        return outputs

    def unscale_(self, optimizer: Any) -> None:
        """Nothing: the gradients were not scaled."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step(...)`, unless the step is skipped."""
        grads = (p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None)
        if self._enabled and not all(grad.isfinite().all() for grad in grads):
            return None
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: Any = None) -> None:
        """Nothing."""

    def get_scale(self) -> float:
        """1."""
        return 1.0

    def is_enabled(self) -> bool:
        """Whether it checks the gradients."""
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        """An empty dict."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Accept any scaler's state."""
