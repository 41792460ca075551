"""One real step from each of many fields. numbagrad and PyTorch run the same source; JAX has its own."""

from benchmarks.families import convolutional, irregular, transformers
from benchmarks.families.family import Family

_ALL = *irregular.FAMILIES, *transformers.FAMILIES, *convolutional.FAMILIES
GROUPS = "small", "sequences", "inference", "conv nets"
FAMILIES: dict[str, Family] = {
    family.name: family for family in sorted(_ALL, key=lambda family: GROUPS.index(family.group))
}
