"""A small training loop, and plots of what a model has learned."""

from nn.training.evaluation import confusion_matrix, evaluate
from nn.training.history import History
from nn.training.landscapes import (
    Landscape,
    loss_landscape,
    optimizer_path,
    plot_loss_landscape,
    plot_optimizer_paths,
)
from nn.training.loop import Diverged, fit
from nn.training.plots import (
    plot_confusion_matrix,
    plot_curves,
    plot_decision_regions,
    plot_feature_maps,
    plot_filters,
)

__all__ = [
    "Diverged",
    "History",
    "Landscape",
    "confusion_matrix",
    "evaluate",
    "fit",
    "loss_landscape",
    "optimizer_path",
    "plot_confusion_matrix",
    "plot_curves",
    "plot_decision_regions",
    "plot_feature_maps",
    "plot_filters",
    "plot_loss_landscape",
    "plot_optimizer_paths",
]
