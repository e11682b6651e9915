"""From a log of what users saw and clicked to a ranker or a recommender."""

from din import forest
from din._engine import InputError, RunError
from din._engine import version as __version__
from din._estimators import NotFittedError, Ranker, Recommender
from din._init import init
from din._log import Log
from din._model import Model, Ranking, hash_rows, load
from din._results import DataWarning
from din._training import Run, train
from din._update import update

__all__ = [
    "DataWarning",
    "InputError",
    "Log",
    "Model",
    "NotFittedError",
    "Ranker",
    "Ranking",
    "Recommender",
    "Run",
    "RunError",
    "__version__",
    "forest",
    "hash_rows",
    "init",
    "load",
    "train",
    "update",
]
