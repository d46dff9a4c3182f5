"""Chooses which of a machine's own sync files to replace with one, so that years of writes make few files."""

from collections.abc import Mapping
from typing import TypeVar

File = TypeVar("File")

# (files smaller than this, are packed once there are this many). A pack outgrows its tier and is left alone,
# so no byte is rewritten often.
TIERS = ((256 << 10, 48), (4 << 20, 16))


def choose(sizes: Mapping[File, int]) -> list[File]:
    floor = 0
    for ceiling, count in TIERS:
        tier = [file for file, size in sizes.items() if floor <= size < ceiling]
        if len(tier) >= count:
            return tier
        floor = ceiling
    return []
