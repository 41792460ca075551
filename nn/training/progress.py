"""One line for each epoch: a bar while it runs, then its figures."""

import operator
import sys
from typing import Any

from nn import parallel

LAYOUT = "{desc} {percentage:3.0f}%|{bar:12}| {elapsed}<{remaining}{postfix}"
FINISHED_LAYOUT = "{desc} {percentage:3.0f}%|{bar:12}| {elapsed}{postfix}"
SHOWN = {
    "train_loss": "loss {:.4f}",
    "validation_loss": "validation loss {:.4f}",
    "validation_accuracy": "validation accuracy {:.2%}",
    "test_accuracy": "test accuracy {:.2%}",
}


def epoch_bar(epoch: int, epochs: int, batches: Any, show: bool) -> Any:
    """A progress bar over `batches`, which only rank 0 shows."""
    from tqdm import tqdm

    return tqdm(
        desc=f"epoch {epoch:{len(str(epochs))}}/{epochs}",
        total=operator.length_hint(batches) or None,
        bar_format=LAYOUT,
        file=sys.stdout,
        mininterval=0.1 if sys.stdout.isatty() else 10,  # a log keeps every redraw
        disable=not show or parallel.rank() > 0,
    )


def show_record(bar: Any, record: dict[str, float]) -> None:
    """Put an epoch's figures at the end of its bar."""
    bar.bar_format = FINISHED_LAYOUT
    figures = [text.format(record[name]) for name, text in SHOWN.items() if name in record]
    bar.set_postfix_str(", ".join(figures), refresh=False)
