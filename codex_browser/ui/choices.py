"""Going round a few choices with one key."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def cycled(choices: Sequence[T], current: T, step: int = 1) -> T:
    return choices[(choices.index(current) + step) % len(choices)]
