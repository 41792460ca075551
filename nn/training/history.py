"""What a training run measured."""


class History(list[dict[str, float]]):
    """One record for each epoch: `epoch` (from 1), `train_loss`, `lr` (at its start) and `seconds`.

    With held-out data there are also `validation_loss` and `test_loss` and, for a classifier,
    `validation_accuracy` and `test_accuracy`, as fractions.
    """

    def column(self, name: str) -> list[float]:
        """One figure from every epoch."""
        return [record[name] for record in self]

    @property
    def best(self) -> dict[str, float]:
        """The record of the first epoch with the lowest validation loss."""
        return min(self, key=lambda record: record["validation_loss"])
