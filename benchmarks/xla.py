"""The fastest training peer that we know on a CPU: a whole step compiled by XLA, on batches that were built beforehand.

Histories are packed, and attention's first layer is folded. The weights are random, since only the time counts.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from samples import Samples, Vocabs

Arrays = dict[str, Any]
WIDTH = 36  # of an event, and of DIEN's GRUs


def layers(name: str, *widths: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for at, shape in enumerate(zip(widths, widths[1:])):
        shapes |= {f"{name}.weight{at}": shape, f"{name}.bias{at}": shape[1:]}
    return shapes


def dense(weights: Arrays, name: str, at: int, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight{at}"] + weights[f"{name}.bias{at}"]


def dice(x: jax.Array, alpha: jax.Array) -> jax.Array:
    gate = jax.nn.sigmoid((x - x.mean(0)) * jax.lax.rsqrt(x.var(0) + 1e-8))
    return x * (gate + (1 - gate) * alpha)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return (jax.nn.softplus(logits) - labels * logits).mean()


def pool(batch: Arrays, x: jax.Array) -> jax.Array:
    return jax.ops.segment_sum(x, batch["owner"], len(batch["label"]), indices_are_sorted=True)


def attention(weights: Arrays, batch: Arrays, query: jax.Array, keys: jax.Array) -> jax.Array:
    """Returns each position's weight before the softmax's division, as [N, 1]."""
    blocks, owner = weights["attention.weight0"].reshape(4, WIDTH, -1), batch["owner"]
    of_rows = query @ (blocks[0] + blocks[2]) + weights["attention.bias0"]
    of_keys = jnp.concatenate([keys, query[owner] * keys], 1) @ jnp.concatenate([blocks[1] - blocks[2], blocks[3]])
    units = jax.nn.sigmoid(dense(weights, "attention", 1, jax.nn.sigmoid(of_rows[owner] + of_keys)))
    return jnp.exp(dense(weights, "attention", 2, units))


def gru(weights: Arrays, name: str, batch: Arrays, x: jax.Array, steering: jax.Array | None) -> jax.Array:
    """Returns the packed states. Each band of rows of about one length is padded and scanned on its own."""
    from_input, states = dense(weights, name, 0, x), []

    def step(state: jax.Array, inputs: tuple[jax.Array, jax.Array | None]) -> tuple[jax.Array, jax.Array]:
        own, from_state = inputs[0], dense(weights, f"{name}.state", 0, state)
        reset, update = jnp.split(jax.nn.sigmoid(own[:, : 2 * WIDTH] + from_state[:, : 2 * WIDTH]), 2, 1)
        candidate = jnp.tanh(own[:, 2 * WIDTH :] + reset * from_state[:, 2 * WIDTH :])
        state += (1 - update if inputs[1] is None else inputs[1] * update) * (candidate - state)
        return state, state

    for band in batch["bands"]:
        inputs = from_input[band], None if steering is None else steering[band]
        states.append(jax.lax.scan(step, jnp.zeros((band.shape[1], WIDTH)), inputs)[1].reshape(-1, WIDTH))
    return jnp.concatenate(states)[batch["slot"]]


def auxiliary_loss(weights: Arrays, batch: Arrays, states: jax.Array, keys: jax.Array) -> jax.Array:
    first = weights["auxiliary.weight0"]
    items = jnp.stack([keys, weights["table"][batch["negative"]].reshape(-1, WIDTH)])[:, 1:]
    units = jax.nn.sigmoid(items @ first[WIDTH:] + (states[:-1] @ first[:WIDTH] + weights["auxiliary.bias0"]))
    logits = dense(weights, "auxiliary", 2, jax.nn.sigmoid(dense(weights, "auxiliary", 1, units)))[..., 0]
    counts = (batch["owner"][1:] == batch["owner"][:-1]) & (batch["owner"][1:] < len(batch["label"]))
    return ((jax.nn.softplus(-logits[0]) + jax.nn.softplus(logits[1])) * counts).sum() / counts.sum()


def click_loss(kind: str, weights: Arrays, batch: Arrays) -> jax.Array:
    target, keys = (weights["table"][batch[name]].reshape(-1, WIDTH) for name in ("target", "history"))
    loss = jnp.zeros(())
    if kind == "din":
        scores = attention(weights, batch, target, keys)
        interest = pool(batch, keys * scores) / (pool(batch, scores) + 1e-30)
    else:
        states = gru(weights, "extractor", batch, keys, None)
        scores = attention(weights, batch, jax.nn.leaky_relu(dense(weights, "query", 0, target)), states)
        steering = scores / (pool(batch, scores) + 1e-6)[batch["owner"]]
        interest = gru(weights, "evolver", batch, states, steering)[batch["last"]]
        loss = auxiliary_loss(weights, batch, states, keys)
    total = pool(batch, keys)
    x = jnp.concatenate([weights["table"][batch["user"]], target, total, target * total, interest], 1)
    for at in range(2):
        x = dice(dense(weights, "head", at, x), weights[f"alpha{at}"])
    return loss + cross_entropy(dense(weights, "head", 2, x)[:, 0], batch["label"])


def tasks_loss(weights: Arrays, batch: Arrays) -> jax.Array:
    """The model of multitask.py: a head of 64 units for each of four labels, and then one for a number."""
    x = weights["table"][batch["ids"]].reshape(len(batch["ids"]), -1)
    units = dice(dense(weights, "heads", 0, x), weights["alpha"]).reshape(len(x), 5, -1)
    outputs = (units * weights["last"]).sum(2)
    error = jnp.abs(outputs[:, 4] - batch["labels"][:, 4])
    huber = jnp.where(error < 1, error * error / 2, error - 0.5).mean()
    return 4 * cross_entropy(outputs[:, :4], batch["labels"][:, :4]) + huber


class Learner:
    """Takes Adam's steps on some batches, again and again. With `rowwise`, the table learns by row-wise Adagrad."""

    def __init__(self, loss: Callable, shapes: dict, batches: list[Arrays], rows: int, rowwise: bool = False) -> None:
        def update(state: tuple[Arrays, Arrays, Arrays], batch: Arrays) -> tuple[Arrays, Arrays, Arrays]:
            weights, first, second = (dict(one) for one in state)
            for name, gradient in jax.grad(loss)(weights, batch).items():
                if rowwise and name == "table":
                    second[name] += (gradient * gradient).mean(1, keepdims=True)
                else:
                    second[name] = 0.999 * second[name] + 0.001 * gradient * gradient
                    first[name] = gradient = 0.9 * first[name] + 0.1 * gradient
                weights[name] -= 1e-4 * gradient / (jnp.sqrt(second[name]) + 1e-8)
            return weights, first, second

        rng = np.random.default_rng(1)
        self.state = tuple(
            {name: jnp.asarray(rng.normal(0, deviation, shape), "float32") for name, shape in shapes.items()}
            for deviation in (0.05, 0, 0)
        )
        if rowwise:
            self.state[2]["table"] = self.state[2]["table"][:, :1]
        self.batches, self.rows = jax.tree.map(jnp.asarray, batches), rows
        self.step = jax.jit(update, donate_argnums=0)
        self.rate(0)  # It compiles.

    def rate(self, seconds: float) -> float:
        """Returns the rows a second."""
        began, passes = time.perf_counter(), 0
        while passes == 0 or time.perf_counter() - began < seconds:
            for batch in self.batches:
                self.state = self.step(self.state, batch)
            jax.block_until_ready(self.state)
            passes += 1
        rate = passes * len(self.batches) * self.rows / (time.perf_counter() - began)
        assert np.isfinite(self.state[0]["table"]).all()
        return rate


def add_bands(batches: list[Arrays], all_lengths: np.ndarray) -> None:
    """Rows come longest first, and each band has twice the rows of the last. All batches get the same bands."""
    size = all_lengths.shape[1]
    edges = [0, *(size >> shift for shift in range(5, -1, -1))]
    for batch, lengths in zip(batches, all_lengths):
        starts, slots, done = np.cumsum(lengths) - lengths, np.zeros(len(batch["owner"]), int), 0
        batch |= {"bands": [], "slot": slots, "last": np.maximum(starts + lengths - 1, 0)}
        for begin, end in zip(edges, edges[1:]):
            steps = np.arange(all_lengths[:, begin].max())[:, None]
            is_real = steps < lengths[begin:end]
            band = np.where(is_real, starts[begin:end] + steps, 0)
            slots[band[is_real]] = done + np.flatnonzero(is_real)
            batch["bands"].append(band)
            done += band.size


def history_learner(kind: str, samples: Samples, vocabs: Vocabs, size: int, count: int) -> Learner:
    """Returns DIN or DIEN at the default widths, with `count` batches of `size` rows."""
    rng = np.random.default_rng(1)
    firsts = np.cumsum([0, *(len(vocabs[name]) + 1 for name in ("user", "item", "category"))])
    chosen = [rows[np.argsort(-samples.lengths[rows])] for rows in rng.integers(len(samples), size=(count, size))]
    lengths = np.array([samples.lengths[rows] for rows in chosen])
    batches = []
    for rows, own_lengths in zip(chosen, lengths):
        given = vars(samples.batch(rows, rng))
        # DIN's step is compiled for a few capacities. DIEN's takes long to compile, and gets one.
        slack = -own_lengths.sum() % size if kind == "din" else lengths.sum(1).max() - own_lengths.sum()
        batch = {name: given[name].numpy() for name in ("label", "user")}
        batch["target"] = given["target"].numpy() + firsts[1:3]
        batch["owner"] = np.repeat(np.arange(size + 1), [*own_lengths, slack])
        for name in ("history", "negative") if kind == "dien" else ("history",):
            batch[name] = np.pad(given[name].numpy() + firsts[1:3], ((0, slack), (0, 0)))
        batches.append(batch)
    shapes = {"table": (firsts[3], WIDTH // 2), "alpha0": (200,), "alpha1": (80,)}
    shapes |= layers("attention", 4 * WIDTH, 80, 40, 1) | layers("head", WIDTH // 2 + 4 * WIDTH, 200, 80, 1)
    if kind == "dien":
        add_bands(batches, lengths)
        shapes |= layers("query", WIDTH, WIDTH) | layers("auxiliary", 2 * WIDTH, 100, 50, 1)
        for name in "extractor", "extractor.state", "evolver", "evolver.state":
            shapes |= layers(name, WIDTH, 3 * WIDTH)
    return Learner(partial(click_loss, kind), shapes, batches, size)


def tasks_learner(ids: np.ndarray, labels: np.ndarray, size: int, count: int) -> Learner:
    """`ids` [rows, features] are rows of one table, and `labels` are [rows, 5]."""
    chosen = np.random.default_rng(1).integers(len(ids), size=(count, size))
    shapes = {"table": (ids.max() + 1, 32), "alpha": (5 * 64,), "last": (5, 64)}
    shapes |= layers("heads", 32 * ids.shape[1], 5 * 64)
    return Learner(tasks_loss, shapes, [{"ids": ids[rows], "labels": labels[rows]} for rows in chosen], size, True)
