"""Rows in the DIEN layout as packed batches: histories lie end to end, oldest first, with no padding."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

TABLES = ("user", "item", "category")
Vocabs = dict[str, dict[str, int]]  # table -> id -> row; row 0 stands for every unknown id


@dataclass
class Batch:
    label: torch.Tensor  # [B]
    user: torch.Tensor  # [B]
    target: torch.Tensor  # [B, 2] rows of the item and category tables
    history: torch.Tensor  # [N, 2]
    lengths: torch.Tensor  # [B], sums to N
    negative: torch.Tensor | None = None  # [N, 2] one unclicked item per history position


class Samples:
    def __init__(self, path: Path, vocabs: Vocabs, grow: bool = False, max_length: int = 100) -> None:
        def row(table: str, key: str) -> int:
            known = vocabs[table]
            return known.setdefault(key, len(known) + 1) if grow and key else known.get(key, 0)

        def read_list(items: str, categories: str) -> list[tuple[int, int]]:
            pairs = list(zip(items.split("\x02"), categories.split("\x02"), strict=True))[-max_length:] if items else []
            return [(row("item", item), row("category", category)) for item, category in pairs]

        heads, history, negatives, lengths = [], [], [], []
        for line in Path(path).read_text().rstrip("\n").split("\n"):
            label, user, item, category, *lists = line.split("\t")
            heads.append((int(label), row("user", user), row("item", item), row("category", category)))
            history += (clicks := read_list(*lists[:2]))
            negatives += read_list(*lists[2:]) if lists[2:] else []
            lengths.append(len(clicks))
        self.heads = np.array(heads)
        self.history = np.array(history, dtype=np.int64).reshape(-1, 2)
        self.negatives = np.array(negatives) if negatives else None
        self.lengths = np.array(lengths)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.clicked = self.heads[self.heads[:, 0] == 1, 2:]

    def __len__(self) -> int:
        return len(self.heads)

    def batch(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Batch:
        """Negatives for DIEN's auxiliary loss come from the file or, with `rng`, from the clicked targets."""
        lengths, heads = self.lengths[rows], torch.as_tensor(self.heads[rows])
        at = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        history = torch.as_tensor(self.history[at])
        batch = Batch(heads[:, 0].float(), heads[:, 1], heads[:, 2:], history, torch.as_tensor(lengths))
        if self.negatives is not None:
            batch.negative = torch.as_tensor(self.negatives[at])
        elif rng:
            batch.negative = torch.as_tensor(self.clicked[rng.integers(len(self.clicked), size=len(at))])
        return batch
