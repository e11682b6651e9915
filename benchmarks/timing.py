"""Times contestants in turn, so that a machine's changing load falls on all alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

Rounds = dict[str, list[float]]  # by contestant


def seconds_in_turn(rounds: int, actions: Mapping[str, Callable[[], object]]) -> Rounds:
    seconds: Rounds = {name: [] for name in actions}
    for name, action in rounds * list(actions.items()):
        began = time.perf_counter()
        action()
        seconds[name].append(time.perf_counter() - began)
    return seconds


def stepping_rate(
    step: Callable[[np.ndarray], None], rows: int, batch_size: int, seconds: float, wait: Callable = lambda: None
) -> float:
    """Returns the samples a second of `step` on shuffled batches. `wait` must return once the device is idle."""
    batches = np.resize(np.random.default_rng().permutation(rows), (max(rows // batch_size, 1), batch_size))
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        step(batches[steps % len(batches)])
        steps += 1
    wait()
    return steps * batch_size / (time.perf_counter() - began)
