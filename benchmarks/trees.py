#!/usr/bin/env python3
"""The baseline that a team would try first on an impression log: boosted trees over counts of the past.

    trees.py KUAIRAND_DIR [--user-order test|valid]

One model for each label. A row's counts come from strictly earlier events; the days decide the split.
--user-order also gives the GAUC with all of a user's rows of that split scored as of the time of the first.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import log_loss, roc_auc_score

LABELS = ["click", "long_view", "like", "profile"]
VALID_FROM, TEST_FROM = (pd.Timestamp(day).value // 10**6 for day in ("2022-05-03", "2022-05-05"))


def sums_before(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each row: the events, labels and seconds played of its key at strictly earlier times."""
    at_once = rows.groupby([*keys, "time"], dropna=False)[["one", *LABELS, "seconds"]].sum()
    before = at_once.groupby(level=list(range(len(keys))), dropna=False).cumsum() - at_once
    return before.reindex(pd.MultiIndex.from_frame(rows[[*keys, "time"]])).reset_index(drop=True)


def make_features(folder: Path, probed: range = range(0)) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row of the `probed` times gets a twin that counts for nothing, at the time of its user's first such row."""
    items = pd.read_csv(folder / "items.csv", dtype={"tags": str})
    items["tag"] = items.tags.fillna("").str.split("|").str[0]
    rows = (
        pd.read_csv(folder / "events.csv.gz")
        .merge(items, how="left")
        .merge(pd.read_csv(folder / "users.csv"), how="left")
    )
    rows = rows.assign(one=1, seconds=np.log1p(rows.play_ms / 1000))
    rows["gap"] = rows.time - rows.groupby("user").time.shift()
    twins = rows[rows.time.between(probed.start, probed.stop - 1)]
    first = twins.drop_duplicates("user").set_index("user").loc[twins.user]
    twins = twins.assign(time=first.time.values, gap=first.gap.values, one=0, seconds=0, **dict.fromkeys(LABELS, 0))
    rows = pd.concat([rows, twins], ignore_index=True)
    features = rows[["duration_ms", "is_video_author"]].copy()
    for name in (
        "tab",
        "tag",
        "upload_type",
        "activity",
        "follow_user_num_range",
        "fans_user_num_range",
        "register_days_range",
    ):
        features[name] = rows[name].astype(str).astype("category")
    features["hour"] = rows.time // 3_600_000 % 24
    features["gap"] = rows.gap
    for keys in (["user"], ["item"], ["author"], ["user", "tag"], ["user", "tab"], ["item", "tab"], ["user", "item"]):
        sums = sums_before(rows, keys)
        features["_".join([*keys, "count"])] = sums.one
        for name in [*LABELS, "seconds"]:
            features["_".join([*keys, name])] = sums[name] / sums.one.where(sums.one > 0)
    earlier = pd.read_csv(folder / "earlier.csv.gz").merge(items[["item", "tag"]], how="left")
    for keys in (["user"], ["item"], ["user", "tag"]):
        counts = earlier.groupby([*keys, "action"]).size().unstack(fill_value=0)
        counts = rows[keys].join(counts, on=keys)
        features["_".join([*keys, "earlier"])] = counts.shown
        for action in ("long_watch", "like"):
            features["_".join([*keys, "earlier", action])] = counts[action] / (counts.shown + 1)
    return rows, features


def gauc(users: pd.Series, labels: pd.Series, scores: np.ndarray) -> float:
    """AUC within each user who has both classes, weighted by rows."""
    frame = pd.DataFrame({"user": users.values, "label": labels.values, "score": scores})
    frame["positive_rank"] = frame.groupby("user").score.rank() * frame.label
    each = frame.groupby("user").agg(rows=("label", "size"), ones=("label", "sum"), ranks=("positive_rank", "sum"))
    each = each[(each.ones > 0) & (each.ones < each.rows)]
    aucs = (each.ranks - each.ones * (each.ones + 1) / 2) / (each.ones * (each.rows - each.ones))
    return float(np.average(aucs, weights=each.rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--user-order", choices=["test", "valid"])
    args = parser.parse_args()
    probed = {"test": range(TEST_FROM, 2**62), "valid": range(VALID_FROM, TEST_FROM), None: range(0)}[args.user_order]
    rows, features = make_features(args.folder, probed)
    twins = rows.one == 0
    train, test = rows.time < VALID_FROM, (rows.time >= TEST_FROM) & ~twins
    valid = ~train & ~test & ~twins
    print(f"{train.sum()} training, {valid.sum()} validation and {test.sum()} test rows")
    for label in LABELS:
        model = xgboost.XGBClassifier(
            n_estimators=1000,
            learning_rate=0.05,
            max_depth=5,
            min_child_weight=20,
            subsample=0.8,
            colsample_bytree=0.5,
            early_stopping_rounds=30,
            enable_categorical=True,
            max_bin=64,
            n_jobs=args.threads,
            random_state=1,
        )
        model.fit(features[train], rows[label][train], eval_set=[(features[valid], rows[label][valid])], verbose=False)
        scores, truth = model.predict_proba(features[test])[:, 1], rows[label][test]
        print(
            f"{label}: AUC {roc_auc_score(truth, scores):.4f}, GAUC {gauc(rows.user[test], truth, scores):.4f}, "
            f"log loss {log_loss(truth, scores):.4f}",
            flush=True,
        )
        if args.user_order:
            own = test if args.user_order == "test" else valid
            order = gauc(rows.user[own], rows[label][own], model.predict_proba(features[twins])[:, 1])
            auc = roc_auc_score(rows[label][own], model.predict_proba(features[own])[:, 1])
            print(f"  {args.user_order}: AUC {auc:.4f}, GAUC as of one time {order:.4f}", flush=True)


if __name__ == "__main__":
    main()
