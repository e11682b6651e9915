"""DIN and DIEN in PyTorch: the definition of the maths and of the tensor names in a saved model.

Histories are packed. `keys` is [N, E], `owner` [N] names the batch row of each position.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Dice(nn.Module):
    """Batch statistics in training, running statistics in scoring."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        learn = self.training and len(x) > 1
        gate = torch.sigmoid(F.batch_norm(x, self.mean, self.variance, training=learn, momentum=0.1, eps=1e-8))
        return x * (gate + (1 - gate) * self.alpha)


ACTIVATIONS: dict[str, Callable[[int], nn.Module]] = {
    "dice": Dice,
    "prelu": lambda width: nn.PReLU(width, 0.1),
    "relu": lambda width: nn.ReLU(),
    "sigmoid": lambda width: nn.Sigmoid(),
}


class Mlp(nn.Module):
    """Hidden layers, then one logit."""

    def __init__(self, inputs: int, widths: list[int], activation: str) -> None:
        super().__init__()
        sizes = [inputs, *widths, 1]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in zip(sizes, sizes[1:]))
        self.activations = nn.ModuleList(ACTIVATIONS[activation](width) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        for layer, activation in zip(self.layers, self.activations):
            x = activation(layer(x))
        return self.layers[-1](x)[:, 0]


def segment_sum(values: Tensor, owner: Tensor, rows: int) -> Tensor:
    return values.new_zeros(rows, *values.shape[1:]).index_add(0, owner, values)


class Attention(Mlp):
    """One weight per history position. With `softmax`, each history's weights sum to 1."""

    def __init__(self, width: int, widths: list[int], softmax: bool) -> None:
        super().__init__(4 * width, widths, "sigmoid")
        self.softmax = softmax

    def forward(self, query: Tensor, keys: Tensor, owner: Tensor) -> Tensor:  # type: ignore[override]
        q = query.index_select(0, owner)
        score = super().forward(torch.cat([q, keys, q - keys, q * keys], 1))
        if not self.softmax:
            return score
        top = score.new_full((len(query),), -torch.inf).scatter_reduce(0, owner, score.detach(), "amax")
        weight = (score - top[owner]).exp()
        return weight / segment_sum(weight, owner, len(query)).index_select(0, owner)


class Gru(nn.Module):
    """Gates lie in the order reset, update, candidate. The state starts at zero.

    cell     share of the candidate in the new state
    gru      1 - update                 (torch.nn.GRU and cuDNN; attention plays no part)
    augru    attention * update         (the DIEN paper)
    agru     attention
    aigru    as gru, on inputs scaled by attention
    alibaba  1 - (1 - attention) * update, reset applied before the product (the authors' released code)
    """

    def __init__(self, inputs: int, hidden: int, cell: str) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 3 * hidden)
        self.state = nn.Linear(hidden, 3 * hidden)
        self.cell = cell

    def step(self, x: Tensor, h: Tensor, attention: Tensor) -> Tensor:
        split = [2 * h.shape[1], h.shape[1]]
        (x_gates, x_new), (h_gates, h_new) = x.split(split, 1), self.state(h).split(split, 1)
        reset, update = torch.sigmoid(x_gates + h_gates).chunk(2, 1)
        if self.cell == "alibaba":
            h_new = F.linear(reset * h, self.state.weight[split[0] :], self.state.bias[split[0] :])
            return torch.lerp(torch.tanh(x_new + h_new), h, (1 - attention) * update)
        candidate = torch.tanh(torch.addcmul(x_new, reset, h_new))
        share = attention * update if self.cell == "augru" else attention if self.cell == "agru" else 1 - update
        return torch.lerp(h, candidate, share)

    def forward(self, x: Tensor, active: list[int], attention: Tensor | None = None) -> Tensor:
        """`x` is time-major with the longest history first; `active[t]` histories reach step t."""
        attention = x.new_ones(len(x), 1) if attention is None else attention[:, None]
        x = self.input(x * attention if self.cell == "aigru" else x)
        h, states = x.new_zeros(active[0], self.state.in_features), []
        for x_t, attention_t in zip(x.split(active), attention.split(active)):
            h = self.step(x_t, h[: len(x_t)], attention_t)
            states.append(h)
        return torch.cat(states)

    def fused(self, x: Tensor, active: list[int]) -> Tensor:
        """The cell `gru` by PyTorch's own operation on a packed sequence, which is cuDNN's on a GPU."""
        weights = [self.input.weight, self.state.weight, self.input.bias, self.state.bias]
        start = x.new_zeros(1, active[0], self.state.in_features)
        return torch.gru(x, torch.tensor(active, device="cpu"), start, weights, True, 1, 0.0, self.training, False)[0]


class PooledInterest(nn.Module):
    """DIN: the attention-weighted sum of the history."""

    def __init__(self, width: int, model: dict) -> None:
        super().__init__()
        self.attention = Attention(width, model["attention"], model["softmax"])
        self.width = width

    def forward(
        self, query: Tensor, keys: Tensor, negatives: None, owner: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        return segment_sum(keys * self.attention(query, keys, owner)[:, None], owner, len(query)), 0.0


class EvolvedInterest(nn.Module):
    """DIEN: a GRU extracts interests, and a second one, steered by attention, evolves them."""

    def __init__(self, width: int, model: dict) -> None:
        super().__init__()
        self.width = hidden = model["hidden"]
        self.extractor = Gru(width, hidden, "gru")
        self.query = nn.Linear(width, hidden)
        self.query_activation = nn.PReLU(hidden, 0.1)
        self.attention = Attention(hidden, model["attention"], softmax=True)
        self.evolver = Gru(hidden, hidden, model["cell"])
        self.auxiliary = Mlp(hidden + width, model["auxiliary"], "sigmoid")

    def auxiliary_loss(self, states: Tensor, clicked: Tensor, unclicked: Tensor) -> Tensor:
        """Each state must tell the next click from a negative; the mean is over real positions."""
        hit, miss = self.auxiliary(torch.cat([states.repeat(2, 1), torch.cat([clicked, unclicked])], 1)).chunk(2)
        return (F.softplus(-hit) + F.softplus(miss)).sum() / max(len(states), 1)

    def forward(
        self, query: Tensor, keys: Tensor, negatives: Tensor | None, owner: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        if len(keys) == 0:
            return query.new_zeros(len(query), self.width), 0.0
        time = torch.arange(len(keys)) - (lengths.cumsum(0) - lengths)[owner]
        active = torch.bincount(time)
        rank = lengths.argsort(descending=True, stable=True).argsort()
        place = (active.cumsum(0) - active)[time] + rank[owner]  # packed position -> time-major position
        order = place.argsort()
        extract = self.extractor.fused if keys.is_cuda else self.extractor
        states = extract(keys.index_select(0, order), active.tolist())
        weights = self.attention(self.query_activation(self.query(query)), states, owner[order])
        evolved = self.evolver(states, active.tolist(), weights)
        last = time == lengths[owner] - 1
        interest = segment_sum(evolved.index_select(0, place[last]), owner[last], len(query))
        if negatives is None:
            return interest, 0.0
        later = time.nonzero()[:, 0]
        pairs = keys.index_select(0, later), negatives.index_select(0, later)
        return interest, self.auxiliary_loss(states.index_select(0, place[later - 1]), *pairs)


class Network(nn.Module):
    """Everything after the table look-ups. Returns the logits and the auxiliary loss."""

    def __init__(self, feature_width: int, width: int, model: dict) -> None:
        super().__init__()
        kind = {"dnn": None, "din": PooledInterest, "dien": EvolvedInterest}[model["type"]]
        self.histories = nn.ModuleDict({"clicks": kind(width, model)} if kind else {})
        inputs = feature_width + 3 * width + sum(history.width for history in self.histories.values())
        self.head = Mlp(inputs, model["head"], model["activation"])
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(
        self, features: Tensor, query: Tensor, keys: Tensor, negatives: Tensor | None, lengths: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        owner = torch.repeat_interleave(lengths, output_size=len(keys))
        total = segment_sum(keys, owner, len(query))
        parts, auxiliary = [features, query, total, query * total], 0.0
        for history in self.histories.values():
            interest, auxiliary = history(query, keys, negatives, owner, lengths)
            parts.append(interest)
        return self.head(torch.cat(parts, 1)), auxiliary
