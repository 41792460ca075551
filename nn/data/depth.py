"""What counts as white in pixels that are not bytes, since neither files nor arrays say."""

import dataclasses

WHITES = 1, 255, 65535
OVERSHOOT = 1.1  # resampling pushes a few pixels past white or black, and they are clipped


@dataclasses.dataclass(frozen=True)
class Depth:
    """The scale of an image file with more than 8 bits to a pixel."""

    white: int
    brightest: float

    @classmethod
    def of(cls, low: float, high: float, is_float: bool) -> "Depth":
        """For pixels from `low` to `high`. Integers are 16-bit; floats take the least white that fits."""
        white = next(
            (white for white in (WHITES if is_float else WHITES[-1:]) if high <= OVERSHOOT * white), 0
        )
        if not white or not low >= (1 - OVERSHOOT) * white:
            raise ValueError(
                f"its pixels run from {low:g} to {high:g}, so black and white are unknown: use 8 bits"
            )
        depth = cls(white, high)
        if not is_float and 0 < high <= 255:  # bytes in a wider type, however bright other files are
            raise ValueError(depth.why_dim())
        return depth

    @property
    def is_dim(self) -> bool:
        """Whether it is as likely to be on a smaller scale, such as 12 bits, as to be that dark."""
        return 0 < self.brightest < self.white / 16

    def why_dim(self) -> str:
        """The complaint about a dim image."""
        return (
            f"no pixel is above {self.brightest:g}, which is nearly black if white is {self.white}: "
            "save the images with 8 bits, or scale them to the full range"
        )
