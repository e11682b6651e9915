#!/usr/bin/env python3
"""Trains DIN and DIEN on the GPU in fp32 and bf16, and holds each test AUC to that of the same run on the CPU.

    accuracy.py build/bin SAMPLES_DIR

It uses the tuned configs for the Beauty samples, and needs the standard library only.
"""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIGS = {"DIN": "amz_beauty.json", "DIEN": "amz_beauty_dien.json"}
PRECISIONS = "fp32", "bf16"


def test_auc(args: argparse.Namespace, model: str, device: str, precision: str) -> float:
    threads = max(1, len(os.sched_getaffinity(0)) // (len(CONFIGS) + 1))
    with tempfile.TemporaryDirectory() as work:
        command = [args.bin / "din_train", "--config", CONFIGS[model], "--data", args.samples, "--output", work]
        command += ["--device", device, "--threads", str(threads), "--set", f"train.precision={precision}"]
        for setting in args.set:
            command += ["--set", setting]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(
                f"{done.stderr}{model} on {device} in {precision}: din_train exited with {done.returncode}"
            )
        metrics = json.loads(Path(work, "metrics.json").read_text())
    auc = metrics["test"]["auc"]
    print(
        f"{model} on {metrics['device']} in {precision}: test AUC {auc:.4f} after {metrics['steps']} steps", flush=True
    )
    return auc


def main(args: argparse.Namespace) -> bool:
    """The CPU's runs take longest, so they go on beside the GPU's."""
    with ThreadPoolExecutor(len(CONFIGS)) as pool:
        on_cpu = {model: pool.submit(test_auc, args, model, "cpu", "fp32") for model in CONFIGS}
        on_gpu = {(model, kind): test_auc(args, model, args.device, kind) for model in CONFIGS for kind in PRECISIONS}
    gaps = {(model, precision): auc - on_cpu[model].result() for (model, precision), auc in on_gpu.items()}
    for (model, precision), gap in gaps.items():
        verdict = "within" if abs(gap) <= args.tolerance else "BEYOND"
        print(f"{model} in {precision}: {gap:+.4f} from the CPU's AUC, {verdict} {args.tolerance}")
    return all(abs(gap) <= args.tolerance for gap in gaps.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed on to din_train")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tolerance", type=float, default=0.002)
    raise SystemExit(0 if main(parser.parse_args()) else 1)
