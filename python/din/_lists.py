"""List columns in Merlin's layouts, as values and B + 1 offsets."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from din._engine import InputError

Pairs = Literal["offsets", "lengths"] | None
Integers = NDArray[np.int64]


def flat(array: Any) -> NDArray[Any]:
    """Loaders give a column the shape [n] or [n, 1]."""
    values = np.asarray(array, None if hasattr(array, "shape") else object)
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def integers(name: str, array: Any) -> Integers:
    values = flat(np.asarray(array))
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise InputError(
            f"{name}: expected integers of shape [n] or [n, 1], and found {values.dtype} {list(values.shape)}."
        )
    return values.astype(np.int64)


def are_offsets(offsets: Integers, count: int) -> bool:
    return len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == count and bool(np.all(np.diff(offsets) >= 0))


def shown(values: Integers) -> str:
    return np.array2string(values, threshold=12, separator=", ")


def checked_offsets(name: str, given: Any, count: int, rows: int | None) -> Integers:
    offsets = integers(name, given)
    if are_offsets(offsets, count) and rows in (None, len(offsets) - 1):
        return offsets
    expected = "one offset more than there are rows" if rows is None else f"{rows + 1} offsets for {rows} rows"
    raise InputError(
        f"{name}: expected {expected}, which start at 0, never fall, and end at {count}, the number of values."
        f" Found {len(offsets)}: {shown(offsets)}."
    )


def offsets_of_pair(name: str, given: Any, count: int, rows: int | None, pairs: Pairs) -> Integers:
    """The second member has each row's start in Merlin's PyTorch loader, and its length in the TensorFlow one."""
    second = integers(name, given)
    if rows is not None and len(second) != rows:
        raise InputError(f"{name}: expected {rows} offsets or lengths, one for each row, and found {len(second)}.")
    readings = {"offsets": np.append(second, count), "lengths": np.append(0, np.cumsum(second))}
    valid = [offsets for kind, offsets in readings.items() if pairs in (None, kind) and are_offsets(offsets, count)]
    if not valid:
        rules = {
            "offsets": f"offsets that start at 0, never fall and do not pass {count}",
            "lengths": f"lengths of 0 or more that add up to {count}",
        }
        expected = ", or ".join(rule for kind, rule in rules.items() if pairs in (None, kind))
        raise InputError(f"{name}: for {count} values, expected {expected}. Found {shown(second)}.")
    if not np.array_equal(valid[0], valid[-1]):
        raise InputError(
            f"{name}: {shown(second)} could be offsets or lengths, which give different lists.\n"
            '  Pass pairs="offsets" for Merlin\'s PyTorch loader, or pairs="lengths" for its TensorFlow one.'
        )
    return valid[0]
