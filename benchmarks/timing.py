"""Times contestants in turn, so that a machine's changing load falls on all alike."""

import time
from collections.abc import Callable, Mapping

Rounds = dict[str, list[float]]  # by contestant


def seconds_in_turn(rounds: int, actions: Mapping[str, Callable[[], object]]) -> Rounds:
    seconds: Rounds = {name: [] for name in actions}
    for name, action in rounds * list(actions.items()):
        began = time.perf_counter()
        action()
        seconds[name].append(time.perf_counter() - began)
    return seconds
