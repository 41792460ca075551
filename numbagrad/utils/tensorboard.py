"""`torch.utils.tensorboard`. The files are written by tensorboardX, which is given NumPy arrays."""

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

import autograd as ag
import nn
from autograd.core import array_of, trees

try:
    import tensorboardX
except ImportError:
    raise ImportError(
        "writing for TensorBoard needs tensorboardX: install it with pip install 'numbagrad[tensorboard]'"
    ) from None


class SummaryWriter(tensorboardX.SummaryWriter):
    """Writes numbers, histograms, pictures, sound and text to `log_dir`, for TensorBoard to show."""

    def __init__(
        self,
        log_dir: str | os.PathLike | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        super().__init__(
            log_dir and os.fspath(log_dir), comment, purge_step, max_queue, flush_secs, filename_suffix
        )
        self.log_dir = self.logdir

    def get_logdir(self) -> str:
        """The folder that is written to."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Write one number, in float32."""
        super().add_scalar(tag, scalar_value, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Write a run's settings and results."""
        settings = {name: value for name, value in hparam_dict.items() if value is not None}
        super().add_hparams(settings, metric_dict, run_name, global_step)

    def add_audio(self, tag: str, snd_tensor: Any, *args: Any, **kwargs: Any) -> None:
        """Write one channel of sound, with samples from -1 to 1."""
        super().add_audio(tag, snd_tensor.reshape(-1), *args, **kwargs)

    def add_graph(self, model: nn.Module, input_to_model: Any = None, *args: Any, **kwargs: Any) -> None:
        """Write the model's layers as text. For a picture of its graph, use `draw`."""
        warnings.warn("add_graph writes the layers as text: draw the graph with torch.draw", stacklevel=3)
        self.add_text("model", "    " + repr(model).replace("\n", "\n    "))


def _plain(item: Any) -> Any:
    if not isinstance(item, ag.Tensor):
        return item.data if isinstance(item, ag.Value) else item
    return item.item() if not item.shape else array_of(item.detach()).copy()


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: SummaryWriter, *args: Any, **kwargs: Any) -> Any:
        return method(self, *trees.map_leaves(_plain, args), **trees.map_leaves(_plain, kwargs))

    return call


for _name in dir(SummaryWriter):
    if _name.startswith("add_"):
        setattr(SummaryWriter, _name, _taking_tensors(getattr(SummaryWriter, _name)))
