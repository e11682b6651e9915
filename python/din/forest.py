"""Converts a tree model into a file that din's key "forest" takes: din-forest SOURCE OUTPUT."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from din import _engine
from din._forests import from_sklearn, from_ydf, unsupported
from din._tables import Data, stream_of, to_table


def open_model(path: Path) -> Any:
    """By the library that saved it. The engine's own formats come back as text."""
    if path.is_dir():
        import ydf

        is_tensorflow = (path / "saved_model.pb").exists()
        return (ydf.from_tensorflow_decision_forests if is_tensorflow else ydf.load_model)(str(path))
    if path.suffix in (".joblib", ".pkl", ".pickle"):
        import joblib

        return joblib.load(path)
    if path.suffix == ".ubj":
        import xgboost

        return xgboost.Booster(model_file=path)
    text = path.read_text("utf-8-sig", "replace")
    if text.split(maxsplit=1)[:1] != ["tree"]:
        return text
    import lightgbm

    return lightgbm.Booster(model_str=text)


def as_json(model: Any) -> str:
    if isinstance(model, str):
        return model
    libraries = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    if "xgboost" in libraries:
        missing = getattr(model, "missing", None)
        if missing is not None and missing == missing:
            raise unsupported(f"XGBoost's missing={missing}", "Train with NaN for the missing values.")
        return str((model.get_booster() if "sklearn" in libraries else model).save_raw("json").decode())
    if "lightgbm" in libraries:
        return json.dumps(getattr(model, "booster_", model).dump_model(), default=lambda number: number.item())
    if "sklearn" in libraries or "ydf" in libraries:
        return json.dumps({"din_forest": 1} | (from_ydf if "ydf" in libraries else from_sklearn)(model))
    raise unsupported(f"a {type(model).__name__}", "Give a model of XGBoost, LightGBM, scikit-learn or ydf.")


def convert(source: Any, output: str | os.PathLike[str], *, zero_is_missing: bool = False) -> None:
    """`source` is a model of XGBoost, LightGBM, scikit-learn or ydf, or the path of one, or of a TF-DF SavedModel.

    XGBoost takes the zeros of a sparse matrix as missing, and its model does not record that: say `zero_is_missing`.
    scikit-learn's files are pickles, which run code when they are opened: convert only your own.
    """
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(output).exists() and Path(output).samefile(source):
        raise _engine.InputError(f"{output}: the output would replace the model.\n  Give it another name.")
    name = str(source) if is_path else type(source).__name__
    text = _engine.forest_text(as_json(open_model(Path(source)) if is_path else source), name)
    if zero_is_missing:
        forest = json.loads(text)
        for split in (node for tree in forest.get("trees", []) for node in tree if isinstance(node, list)):
            split[-1] = split[-1] or not isinstance(split[1], list)
        text = _engine.forest_text(json.dumps(forest), name)
    _engine.write_file(os.fspath(output), text)


def margins(file: str | os.PathLike[str], data: Data, columns: Sequence[str] = ()) -> NDArray[np.float32]:
    """What the engine makes of a forest's file on these rows, to set beside its own library's raw scores."""
    rows = _engine.forest_rows(os.fspath(file), list(columns), stream_of(to_table(data, None)), 0)
    return np.frombuffer(_engine.forest_margins(rows), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser("din-forest", description='Converts a tree model for din\'s key "forest".')
    parser.add_argument("source", help="LightGBM's text file, a .joblib of scikit-learn's, or a folder of ydf or TF-DF")
    parser.add_argument("output", help="such as forest.json")
    parser.add_argument("--zero-is-missing", action="store_true", help="for XGBoost trained on a sparse matrix")
    args = parser.parse_args()
    try:
        convert(args.source, args.output, zero_is_missing=args.zero_is_missing)
    except ImportError as error:
        parser.exit(2, f"error: {args.source} needs the package {error.name}.\n  Install it with pip.\n")
    except (ValueError, OSError, _engine.RunError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
