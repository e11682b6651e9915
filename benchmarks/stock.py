"""DIN and DIEN of torch-rechub, a stock library, with the baseline's widths.

It is spared its own data loader, and a batch is padded only to its longest history. Its models are not quite the
papers': each field has its own attention and GRUs, and DIEN's attention and auxiliary loss are dot products.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIEN, DIN

from engine import DIM
from samples import TABLES, Batch, Samples, Vocabs
from train import MODEL

FIELDS = TABLES[1:]


def padded(batch: Batch) -> dict[str, torch.Tensor]:
    inputs = {"user": batch.user} | dict(zip(FIELDS, batch.target.unbind(1)))
    live = torch.arange(int(batch.lengths.max())) < batch.lengths[:, None]
    for role, events in ("history", batch.history), ("negative", batch.negative):
        if events is not None:
            whole = events.new_zeros(*live.shape, len(FIELDS)).index_put_((live,), events)
            inputs |= {f"{name}_{role}": ids for name, ids in zip(FIELDS, whole.unbind(2))}
    return inputs


class Stock:
    def __init__(self, kind: str, train: Samples, vocabs: Vocabs) -> None:
        def lists(role: str) -> list[SequenceFeature]:
            return [SequenceFeature(f"{n}_{role}", len(vocabs[n]) + 1, DIM, "concat", n, 0) for n in FIELDS]

        user, *targets = (SparseFeature(name, len(vocabs[name]) + 1, DIM, padding_idx=0) for name in TABLES)
        head, attention = {"dims": MODEL["head"]}, {"dims": MODEL["attention"], "activation": "sigmoid"}
        if kind == "dien":
            self.model = DIEN([user], lists("history"), lists("negative"), targets, head)
        else:
            self.model = DIN([user], lists("history"), targets, head, attention | {"use_softmax": True})
        self.train, self.rng = train, np.random.default_rng(1) if kind == "dien" else None
        self.adam = torch.optim.Adam(self.model.parameters(), fused=True)

    def run(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor | float]:
        result = self.model(padded(batch))
        return result if self.rng else (result, 0.0)

    def step(self, rows: np.ndarray) -> None:
        self.model.train()
        batch = self.train.batch(rows, self.rng)
        scores, auxiliary = self.run(batch)
        self.adam.zero_grad()
        (F.binary_cross_entropy(scores, batch.label) + auxiliary).backward()
        self.adam.step()

    @torch.no_grad()
    def score(self, batch: Batch) -> torch.Tensor:
        self.model.eval()
        if self.rng:
            batch.negative = batch.history  # its DIEN needs some even to score
        return self.run(batch)[0]
