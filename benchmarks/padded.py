#!/usr/bin/env python3
"""The PyTorch baseline as a careful engineer would write it for a GPU: the host never waits within a step.

All rows lie on the device, histories are padded to the longest, products run in bfloat16, and a whole step is one
CUDA graph. The tables take dense fused Adam, because finding a batch's distinct rows would stall the host.
With --compile, the attention, the auxiliary loss and DIEN's cell also go through torch.compile.

    padded.py SAMPLES_DIR --model dien [--device cuda]

Run alone, it checks that it has the loss and the gradients of train.py's packed baseline, and that its steps learn.
"""

import argparse
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import train
from models import Attention, EvolvedInterest, Mlp
from samples import TABLES, Samples, Vocabs

WARM_UP_STEPS = 3  # before the capture, in which PyTorch may neither compile nor create optimizer state


def attend(attention: Attention, query: Tensor, keys: Tensor, live: Tensor) -> Tensor:
    """Returns weights [T, B] for `query` [B, E] and `keys` [T, B, E]. They are zero where `live` [T, B] is not."""
    q = query.expand_as(keys)
    scores = Mlp.forward(attention, torch.cat([q, keys, q - keys, q * keys], 2).flatten(0, 1)).view_as(live)
    if attention.softmax:
        scores = scores.float().masked_fill(~live, -1e30).softmax(0)
    return scores * live


def auxiliary_loss(net: Mlp, states: Tensor, keys: Tensor, negatives: Tensor, live: Tensor) -> Tensor:
    pairs = torch.cat([states[:-1].repeat(2, 1, 1), torch.cat([keys[1:], negatives[1:]])], 2)
    hit, miss = net(pairs.flatten(0, 1)).float().chunk(2)
    return ((F.softplus(-hit) + F.softplus(miss)) * live[1:].flatten()).sum() / live[1:].sum().clamp(min=1)


class PaddedLearner:
    """Trains the network and the tables of a train.Learner. Every step must have as many rows as the first."""

    def __init__(self, args: argparse.Namespace, samples: Samples, vocabs: Vocabs) -> None:
        self.packed = train.Learner(args, samples, vocabs)
        self.network, self.device = self.packed.network, torch.device(args.device)
        self.tables = {name: table.weight.requires_grad_() for name, table in self.packed.tables.items()}
        self.on_gpu = self.device.type == "cuda"
        self.parameters = [*self.network.parameters(), *self.tables.values()]
        self.adam = torch.optim.Adam(self.parameters, args.lr, fused=True, capturable=self.on_gpu)
        self.heads, self.history, self.starts, self.lengths, self.clicked = (
            torch.as_tensor(array, device=self.device)
            for array in (samples.heads, samples.history, samples.starts, samples.lengths, samples.clicked)
        )
        self.times = torch.arange(int(samples.lengths.max()), device=self.device)[:, None]

        def prepare(function: Callable) -> Callable:
            return torch.compile(function, dynamic=False) if args.compile else function

        self.attend, self.auxiliary_loss = prepare(attend), prepare(auxiliary_loss)
        self.interest = next(iter(self.network.histories.values()), None)
        if isinstance(self.interest, EvolvedInterest):
            if self.interest.evolver.cell != "augru":
                raise SystemExit("the padded baseline has only the cell augru")
            self.evolve = prepare(self.interest.evolver.step)
        self.rows = torch.zeros(args.batch_size, dtype=torch.int64, device=self.device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def embed(self, events: Tensor) -> Tensor:
        """Looks up items and categories [..., 2]. Unlike F.embedding, index_select adds gradients without a sort."""
        ids = events.flatten(0, -2)
        fields = [self.tables[name].index_select(0, ids[:, field]) for field, name in enumerate(TABLES[1:])]
        return torch.cat(fields, 1).unflatten(0, events.shape[:-1])

    def evolved_interest(
        self, model: EvolvedInterest, query: Tensor, keys: Tensor, live: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns DIEN's interest and its first GRU's states. A weight of zero keeps the state through the padding."""
        first = model.extractor
        weights = [first.input.weight, first.state.weight, first.input.bias, first.state.bias]
        start = keys.new_zeros(1, len(query), model.width)
        states = torch.gru(keys, start, weights, True, 1, 0.0, True, False, False)[0]
        inputs = model.evolver.input(states)
        states = states.to(inputs.dtype)  # autocast may give cuDNN's GRU another type than the products
        shares = self.attend(model.attention, model.query_activation(model.query(query)), states, live)
        state = inputs.new_zeros(len(query), model.width)
        for x, share in zip(inputs.unbind(), shares.to(inputs.dtype)[:, :, None].unbind()):
            state = self.evolve(x, state, share)
        return state, states

    def loss(self, rows: Tensor, negatives: Tensor | None = None) -> Tensor:
        """`negatives` [T, B, 2] take the place of those that would be drawn from the clicked targets."""
        heads, live = self.heads[rows], self.times < self.lengths[rows]
        # The padding names the following rows' events. One padding id would make all gradients contend for its row.
        keys = self.embed(self.history[(self.starts[rows] + self.times) % len(self.history)]) * live[:, :, None]
        query, total = self.embed(heads[:, 2:]), keys.sum(0)
        parts = [self.tables["user"].index_select(0, heads[:, 1])] if "user" in self.tables else []
        parts += [query, total, query * total]
        auxiliary = 0.0
        if isinstance(self.interest, EvolvedInterest):
            interest, states = self.evolved_interest(self.interest, query, keys, live)
            parts.append(interest)
            if negatives is None:
                negatives = self.clicked[torch.randint(len(self.clicked), live.shape, device=self.device)]
            auxiliary = self.auxiliary_loss(self.interest.auxiliary, states, keys, self.embed(negatives), live)
        elif self.interest is not None:
            parts.append((keys * self.attend(self.interest.attention, query, keys, live)[:, :, None]).sum(0))
        logits = self.network.head(torch.cat(parts, 1)).float()
        click_loss = F.binary_cross_entropy_with_logits(logits, heads[:, 0].float())
        return click_loss + self.packed.auxiliary_weight * auxiliary

    def learn(self) -> None:
        self.adam.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16):
            loss = self.loss(self.rows)
        loss.backward()
        self.adam.step()

    def capture(self) -> torch.cuda.CUDAGraph:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS):
                self.learn()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.learn()
        return graph

    def step(self, rows: np.ndarray) -> None:
        if not self.on_gpu:
            self.rows.copy_(torch.from_numpy(rows))
            self.learn()
            return
        self.rows.copy_(torch.from_numpy(rows).pin_memory(), non_blocking=True)
        if self.graph is None:
            self.graph = self.capture()
        self.graph.replay()


def check_against_packed(learner: PaddedLearner, samples: Samples, rows: np.ndarray) -> None:
    """Both run in float32, on the same negatives. No autograd graph outlives this call, as a capture requires."""
    batch, chosen = samples.batch(rows, learner.packed.negatives), torch.as_tensor(rows)
    negatives = None
    if batch.negative is not None:
        live = (learner.times < batch.lengths).T
        negatives = batch.negative.new_zeros(*live.shape, 2).index_put_((live,), batch.negative).transpose(0, 1)
    got = learner.loss(chosen, negatives)
    gradients = torch.autograd.grad(got, learner.parameters)

    tables = {name: train.Table(weight.detach()) for name, weight in learner.tables.items()}
    logits, auxiliary = train.run(learner.network, tables, batch)
    want = F.binary_cross_entropy_with_logits(logits, batch.label) + learner.packed.auxiliary_weight * auxiliary
    want.backward()
    wanted = [parameter.grad for parameter in learner.network.parameters()]
    wanted += [torch.zeros_like(table.weight).index_copy_(0, table.rows, table.used.grad) for table in tables.values()]
    torch.testing.assert_close(got, want, rtol=1e-5, atol=0)
    for gradient, expected in zip(gradients, wanted, strict=True):
        torch.testing.assert_close(gradient, expected, rtol=1e-3, atol=1e-6)


def main(args: argparse.Namespace) -> None:
    torch.backends.cudnn.allow_tf32 = False
    vocabs: Vocabs = {name: {} for name in TABLES}
    samples = Samples(args.samples / "train.tsv", vocabs, grow=True)
    args.init_std = 0.3  # wide tables, so that attention is not uniform
    learner = PaddedLearner(args, samples, vocabs)
    rows = np.random.default_rng(args.seed).choice(len(samples), args.batch_size)
    check_against_packed(learner, samples, rows)

    before = learner.loss(torch.as_tensor(rows)).item()
    for _ in range(20):
        learner.step(rows)
    after = learner.loss(torch.as_tensor(rows)).item()
    if not after < before - 0.1:
        raise SystemExit(f"20 steps on one batch took its loss only from {before:.4f} to {after:.4f}")
    print(f"{args.model}: padded and packed agree; 20 steps on one batch: loss {before:.2f}, then {after:.2f}")


if __name__ == "__main__":
    main(train.parse(description=__doc__))
