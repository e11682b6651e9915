"""DIN and DIEN in PyTorch: the definition of the maths and of the tensor names in a saved model.

Histories are packed. `keys` is [N, E], `owner` [N] names the batch row of each position.
"""

from collections import OrderedDict
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objectives import predicts_number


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


class HiddenLayers(nn.Module):
    def __init__(self, inputs: int, widths: list[int], activation: str) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in zip([inputs, *widths], widths))
        self.activations = nn.ModuleList(ACTIVATIONS[activation](width) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        for layer, activation in zip(self.layers, self.activations):
            x = activation(layer(x))
        return x


class Mlp(HiddenLayers):
    """Hidden layers, then one logit."""

    def __init__(self, inputs: int, widths: list[int], activation: str) -> None:
        super().__init__(inputs, widths, activation)
        self.layers.append(nn.Linear([inputs, *widths][-1], 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers[-1](super().forward(x))[:, 0]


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
        self, query: Tensor, keys: Tensor, pairs: None, owner: Tensor, lengths: Tensor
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
        self, query: Tensor, keys: Tensor, pairs: tuple[Tensor, Tensor] | None, owner: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        """`pairs` holds the events, without their places' vectors, and a negative for each."""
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
        if pairs is None:
            return interest, 0.0
        later = time.nonzero()[:, 0]
        clicked, unclicked = (items.index_select(0, later) for items in pairs)
        return interest, self.auxiliary_loss(states.index_select(0, place[later - 1]), clicked, unclicked)


class Cross(nn.Module):
    """The cross layers of DCNv2, with full weights unless there is a `rank`."""

    def __init__(self, width: int, layers: int = 2, rank: int | None = None) -> None:
        super().__init__()

        def low_rank(rank: int) -> nn.Module:
            return nn.Sequential(OrderedDict(down=nn.Linear(width, rank, bias=False), up=nn.Linear(rank, width)))

        self.layers = nn.ModuleList(low_rank(rank) if rank else nn.Linear(width, width) for _ in range(layers))

    def forward(self, first: Tensor) -> Tensor:
        x = first
        for layer in self.layers:
            x = first * layer(x) + x
        return x


def make_experts(inputs: int, model: dict, kind: str) -> nn.ModuleList:
    """`kind` is "shared" or "own"."""
    spec = model.get("experts", {kind: 0})
    return nn.ModuleList(HiddenLayers(inputs, spec["widths"], model["activation"]) for _ in range(spec[kind]))


class Tower(nn.Module):
    """What one task has for itself: a head and, in MMoE and PLE, a gate and its own experts."""

    def __init__(self, inputs: int, model: dict, task: dict) -> None:
        super().__init__()
        spec = model.get("experts", {"shared": 0, "own": 0, "widths": [inputs]})
        self.own_experts = make_experts(inputs, model, "own")
        count = spec["shared"] + spec["own"]
        self.gate = nn.Linear(inputs, count) if count > 1 else None
        self.head = Mlp(spec["widths"][-1], model["head"], model["activation"])
        self.predicts_number = predicts_number(task)
        if self.predicts_number:
            self.register_buffer("mean", torch.zeros(1))
            self.register_buffer("deviation", torch.ones(1))

    def forward(self, x: Tensor, shared: list[Tensor]) -> Tensor:
        """Returns a logit, or a transformed label. `shared` holds the shared experts' results."""
        experts = shared + [expert(x) for expert in self.own_experts]
        if self.gate:
            x = torch.einsum("be,ebw->bw", self.gate(x).softmax(1), torch.stack(experts))
        elif experts:
            x = experts[0]
        return self.head(x) * self.deviation + self.mean if self.predicts_number else self.head(x)


class Network(nn.Module):
    """Everything after the table look-ups. Returns the outputs and the auxiliary loss.

    Besides a config's `model`, that dictionary may hold its `tasks`, and as `positions` the number of places that get
    a vector. The outputs are [B, tasks] with tasks, and logits [B] without.
    """

    def __init__(self, feature_width: int, width: int, model: dict) -> None:
        super().__init__()
        kind = {"dnn": None, "din": PooledInterest, "dien": EvolvedInterest}[model["type"]]
        history = kind(width, model) if kind else nn.Module()
        self.histories = nn.ModuleDict({"clicks": history})
        self.has_interest = kind is not None
        history.positions = nn.Embedding(model["positions"], width) if model.get("positions") else None
        if history.positions:
            nn.init.zeros_(history.positions.weight)
        inputs = feature_width + 3 * width + (history.width if kind else 0)
        self.cross = Cross(inputs, **model["cross"]) if "cross" in model else nn.Identity()
        self.experts = make_experts(inputs, model, "shared")
        self.tasks = nn.ModuleDict({task["name"]: Tower(inputs, model, task) for task in model.get("tasks", [])})
        self.towers = list(self.tasks.values()) or [Tower(inputs, model, {})]
        if not self.tasks:  # The one task's tensors have no prefix.
            for name, part in self.towers[0].named_children():
                self.add_module(name, part)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(
        self, features: Tensor, query: Tensor, keys: Tensor, negatives: Tensor | None, lengths: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        owner = torch.repeat_interleave(lengths, output_size=len(keys))
        history, events = self.histories["clicks"], keys
        if history.positions:
            keys = events + history.positions(lengths.cumsum(0)[owner] - 1 - torch.arange(len(events)))
        total = segment_sum(keys, owner, len(query))
        parts, auxiliary = [features, query, total, query * total], 0.0
        if self.has_interest:
            interest, auxiliary = history(
                query, keys, None if negatives is None else (events, negatives), owner, lengths
            )
            parts.append(interest)
        x = self.cross(torch.cat(parts, 1))
        shared = [expert(x) for expert in self.experts]
        outputs = [tower(x, shared) for tower in self.towers]
        return torch.stack(outputs, 1) if self.tasks else outputs[0], auxiliary
