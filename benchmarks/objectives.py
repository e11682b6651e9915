"""The losses and the scores of a config's `tasks`, in PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor


def predicts_number(task: dict) -> bool:
    return task.get("loss") in ("squared", "huber")


def transformed(task: dict, labels: Tensor) -> Tensor:
    return labels.log1p() if task.get("transform") == "log" else labels


def log_probabilities(tasks: list[dict], outputs: Tensor) -> dict[str, Tensor]:
    """Reads each of `outputs` [B, tasks] as a logit. A task stands after the one that it is given."""
    logs: dict[str, Tensor] = {}
    for task, output in zip(tasks, outputs.T):
        logs[task["name"]] = F.logsigmoid(output) + (logs[task["given"]] if "given" in task else 0)
    return logs


def scores_of(tasks: list[dict], outputs: Tensor) -> dict[str, Tensor]:
    scores = {name: log.exp() for name, log in log_probabilities(tasks, outputs).items()}
    for task, output in zip(tasks, outputs.T):
        if predicts_number(task):
            scores[task["name"]] = output.clamp(max=80).expm1() if task.get("transform") == "log" else output
    return scores


def total_loss(tasks: list[dict], outputs: Tensor, columns: dict[str, Tensor], rows: Tensor) -> Tensor:
    """`columns` holds the labels and the `request` of all training rows, and `outputs` belong to those in `rows`.

    A missing label is NaN. Each task's loss is an estimate of its mean over all the rows that have its label.
    """
    logs = log_probabilities(tasks, outputs)
    total = outputs.new_zeros(())
    for task, output in zip(tasks, outputs.T):
        all_labels = transformed(task, columns[task["label"]])
        known = all_labels[~all_labels.isnan()]
        counts = ~all_labels[rows].isnan()
        output, labels = output[counts], all_labels[rows][counts]
        if predicts_number(task):
            loss_of = F.huber_loss if task["loss"] == "huber" else F.mse_loss
            deviation = known.std(correction=0)
            loss = loss_of(output / deviation, labels / deviation, reduction="sum")
        elif task.get("loss") == "softmax":
            requests = columns["request"][rows][counts]
            rivals = torch.where(requests[:, None] == requests, output, -torch.inf)
            loss = (labels * (rivals.logsumexp(1) - output)).sum()
        else:
            log = logs[task["name"]][counts]
            loss = -log[labels == 1].sum() - (-log[labels == 0].expm1()).log().sum()
        total = total + task.get("weight", 1) * loss / len(rows) * len(all_labels) / len(known)
    return total
