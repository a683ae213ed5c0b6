"""Counts the samples that a step trained on."""


class SampleCounter:
    """A batch counts once, when a backward pass shows that it was trained on.

    So validation batches do not count, nor do the extra forward passes of siamese networks, GANs or LBFGS.
    """

    def __init__(self, batch_size: int | None) -> None:
        self.batch_size = batch_size  # as given
        self.pending = 0
        self.counted = 0

    def trained(self) -> None:
        self.counted += self.pending
        self.pending = 0

    def take(self) -> int:
        """The samples of the step that has just ended."""
        samples = self.counted or self.pending or self.batch_size or 0
        self.counted = self.pending = 0
        return samples
