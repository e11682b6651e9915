"""What the engine hands back, as arrays and warnings."""

import warnings

import numpy as np
from numpy.typing import NDArray


class DataWarning(UserWarning):
    """The rows were scored, but they are probably not what the model expects."""


def warn_of(suspicions: list[str]) -> None:
    for suspicion in suspicions:
        warnings.warn(suspicion, DataWarning, stacklevel=3)


def by_task(tasks: list[str], scores: bytearray) -> dict[str, NDArray[np.float32]]:
    """Splits the engine's scores, which lie row by row."""
    values = np.frombuffer(scores, np.float32)
    return {f"score_{task}": values[place :: len(tasks)].copy() for place, task in enumerate(tasks)}


def ranks_within(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Counts from 1 within each of some lists of those lengths."""
    return np.arange(1, counts.sum() + 1) - np.repeat(np.cumsum(counts) - counts, counts)
