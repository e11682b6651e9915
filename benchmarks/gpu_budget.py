#!/usr/bin/env python3
"""Prints what each hot CUDA kernel costs on an H100, from its compiled sm_90 code, and exits with 1 if one passes its
budget. It needs no GPU. Run scripts/build.sh first.

    gpu_budget.py [MODULE]

Instructions are counted once for each warp that issues them. A kernel of compile-time shape has a single loop over
positions, in which everything is unrolled, so the count is that loop's length over the positions that a warp takes in
one round. The other kernels' loops depend on the model's widths, so their code gives no such count.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TOOL_WHEELS = ["nvidia-cuda-cuobjdump==13.2.51", "nvidia-cuda-nvdisasm==13.2.51"]

# These are the limits of one multiprocessor of compute capability 9.0.
REGISTERS = 65536
REGISTER_UNIT = 8  # A thread's registers are granted in multiples of this.
SHARED_BYTES = 228 * 1024
WARPS = 64


class Budget(NamedTuple):
    blocks: int  # at least so many fit a multiprocessor
    instructions: int | None = None  # for each position, at most
    spilled_bytes: int = 0


class Family(NamedTuple):
    warps: int  # of a block
    positions: int | None = None  # that a warp takes in one round of the loop


FAMILIES = {
    "tensor_core_attention_forward": Family(8, 16),
    "tensor_core_attention_backward": Family(8, 16),
    "tensor_core_auxiliary_loss": Family(8, 8),
    "tensor_core_gru_forward": Family(4, 16),
    "tensor_core_gru_backward": Family(4, 16),
    "tensor_core_gru_layers": Family(8, 16),
    "fragment_attention_forward": Family(8),
    "fragment_attention_backward": Family(8),
    "fragment_auxiliary_loss": Family(8),
    "fragment_gru_forward": Family(16),  # for the widest state
    "fragment_gru_backward": Family(16),
    "rank_lengths": Family(8),
    "small_jobs": Family(8),
    "tensor_core_products": Family(8),
    "tensor_core_catalogue_forward": Family(8),
    "tensor_core_catalogue_backward": Family(8),
    "fused_dense_forward": Family(8),
    "fused_dense_backward": Family(8),
    "causal_attention_forward": Family(8),
    "causal_attention_backward": Family(8),
    "score_tiles": Family(8),
    "differentiate_tiles": Family(8),
    "judge_tiles": Family(8),
    "gru_forward_on_chip": Family(8),
    "gru_backward_on_chip": Family(8),
}

# The budgets of instructions leave a tenth for other versions of nvcc. The shapes are those of
# src/layers/compiled_shapes.h. A general kernel keeps its tile in shared memory if its argument is true.
BUDGETS = {
    "tensor_core_attention_backward<32, 32, 32, 0>": Budget(blocks=1, instructions=49),
    "tensor_core_attention_backward<32, 32, 80, 40>": Budget(blocks=1, instructions=107),
    "tensor_core_attention_backward<36, 36, 80, 40>": Budget(blocks=1, instructions=115),
    "tensor_core_attention_backward<64, 64, 32, 0>": Budget(blocks=1, instructions=67),
    "tensor_core_attention_forward<32, 32, 32, 0>": Budget(blocks=2, instructions=16),
    "tensor_core_attention_forward<32, 32, 80, 40>": Budget(blocks=2, instructions=32),
    "tensor_core_attention_forward<36, 36, 80, 40>": Budget(blocks=2, instructions=35),
    "tensor_core_attention_forward<64, 64, 32, 0>": Budget(blocks=2, instructions=23),
    "tensor_core_auxiliary_loss<32, 64, 32, 0>": Budget(blocks=1, instructions=85),
    "tensor_core_auxiliary_loss<36, 36, 100, 50>": Budget(blocks=1, instructions=252),
    "tensor_core_gru_backward<32, 32>": Budget(blocks=2, instructions=63),
    "tensor_core_gru_backward<36, 36>": Budget(blocks=2, instructions=88),
    "tensor_core_gru_backward<64, 32>": Budget(blocks=2, instructions=72),
    "tensor_core_gru_forward<32, 32>": Budget(blocks=2, instructions=28),
    "tensor_core_gru_forward<36, 36>": Budget(blocks=2, instructions=36),
    "tensor_core_gru_forward<64, 32>": Budget(blocks=2, instructions=32),
    "tensor_core_gru_layers<32, 32>": Budget(blocks=1, instructions=35),
    "tensor_core_gru_layers<36, 36>": Budget(blocks=1, instructions=41),
    "tensor_core_gru_layers<64, 32>": Budget(blocks=1, instructions=51),
    "fragment_attention_backward": Budget(blocks=2),
    "fragment_attention_forward": Budget(blocks=2),
    "fragment_auxiliary_loss": Budget(blocks=2),
    "fragment_gru_backward": Budget(blocks=1),
    "fragment_gru_forward": Budget(blocks=1),
    "rank_lengths": Budget(blocks=8),
    "small_jobs": Budget(blocks=3),
    "tensor_core_products": Budget(blocks=2),
    "tensor_core_catalogue_backward": Budget(blocks=2),
    "tensor_core_catalogue_forward": Budget(blocks=2),
    "fused_dense_backward": Budget(blocks=2),
    "fused_dense_forward": Budget(blocks=2),
    "causal_attention_backward": Budget(blocks=2, spilled_bytes=96),
    "causal_attention_forward": Budget(blocks=2),
    "differentiate_tiles<false>": Budget(blocks=3, spilled_bytes=216),
    "differentiate_tiles<true>": Budget(blocks=3, spilled_bytes=80),
    "gru_backward_on_chip": Budget(blocks=6),
    "gru_forward_on_chip": Budget(blocks=5),
    "judge_tiles<false>": Budget(blocks=3, spilled_bytes=152),
    "judge_tiles<true>": Budget(blocks=3, spilled_bytes=64),
    "score_tiles<false>": Budget(blocks=3, spilled_bytes=64),
    "score_tiles<true>": Budget(blocks=3, spilled_bytes=24),
}


class Instruction(NamedTuple):
    address: int
    text: str


class Kernel(NamedTuple):
    name: str  # with its shape, as in BUDGETS
    registers: int
    spilled_bytes: int
    blocks: int
    instructions: float | None


def tools_path() -> str:
    """Returns a PATH with cuobjdump and nvdisasm on it. If they are missing, NVIDIA's wheels go into build/."""
    folder = ROOT / "build/cuda-tools"
    path = f"{os.environ['PATH']}:{folder}/nvidia/cu13/bin"
    if not all(shutil.which(tool, path=path) for tool in ("cuobjdump", "nvdisasm")):
        install = "-m pip install -q --disable-pip-version-check --root-user-action ignore --no-deps --upgrade --target"
        subprocess.run([sys.executable, *install.split(), str(folder), *TOOL_WHEELS], check=True)
    return path


def dump_by_kernel(module: Path, option: str, path: str) -> dict[str, str]:
    """Returns cuobjdump's text on each kernel, under the kernel's C++ signature."""
    command = ["cuobjdump", option, "-arch", "sm_90", str(module)]
    dump = subprocess.run(command, env={"PATH": path}, stdout=subprocess.PIPE, text=True, check=True).stdout
    _, *parts = re.split(r"Function (?:: )?(\w+)", dump)
    signatures = subprocess.run(["c++filt"], input="\n".join(parts[::2]), capture_output=True, text=True, check=True)
    return dict(zip(signatures.stdout.splitlines(), parts[1::2], strict=True))


def loop_length(name: str, listing: str) -> int:
    """Returns the instructions of the one loop that uses the tensor cores, on both sides of each of its branches."""
    code = [Instruction(int(at, 16), text) for at, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", listing)]
    jumps = [(re.search(r"\bBRA\b.*0x([0-9a-f]+)", text), address) for address, text in code]
    spans = [range(int(jump[1], 16), address + 1) for jump, address in jumps if jump and int(jump[1], 16) < address]
    bodies = {span: [text for address, text in code if address in span] for span in spans}
    hot = [span for span, body in bodies.items() if any("HMMA" in text for text in body)]
    if len(hot) != 1 or any(span != hot[0] and span.start in hot[0] for span in spans):
        raise SystemExit(f"{name} no longer has one unrolled loop, so its instructions cannot be counted.")
    return len(bodies[hot[0]])


def resident_blocks(warps: int, registers: int, shared_bytes: int) -> int:
    granted = -(-registers // REGISTER_UNIT) * REGISTER_UNIT
    return min(REGISTERS // (32 * granted * warps), SHARED_BYTES // shared_bytes, WARPS // warps)


def measure(module: Path) -> list[Kernel]:
    path = tools_path()
    listings = dump_by_kernel(module, "-sass", path)
    kernels = []
    for signature, usage in dump_by_kernel(module, "-res-usage", path).items():
        match = re.search(rf"::({'|'.join(FAMILIES)})(<.*>)?\(din::", signature)
        if not match:
            continue
        name, family = match[1], FAMILIES[match[1]]
        arguments = re.findall(r"\b(?:\d+|true|false)\b", match[2] or "")
        used = {key: int(value) for key, value in re.findall(r"(REG|STACK|SHARED):(\d+)", usage)}
        # SHARED counts the kilobyte that the system reserves. A compiled shape's last argument is its own bytes.
        shared_bytes = used["SHARED"] + (int(arguments.pop()) if family.positions else 0)
        name += f"<{', '.join(arguments)}>" if arguments else ""
        instructions = loop_length(name, listings[signature]) / family.positions if family.positions else None
        blocks = resident_blocks(family.warps, used["REG"], shared_bytes)
        kernels.append(Kernel(name, used["REG"], used["STACK"], blocks, instructions))
    return sorted(kernels)


def excesses(kernel: Kernel) -> list[str]:
    if kernel.name not in BUDGETS:
        return ["it has no budget; add one to BUDGETS"]
    budget, found = BUDGETS[kernel.name], []
    if kernel.spilled_bytes > budget.spilled_bytes:
        found.append(f"it spills {kernel.spilled_bytes} bytes, and may spill {budget.spilled_bytes}")
    if kernel.blocks < budget.blocks:
        found.append(f"{kernel.blocks} of its blocks fit a multiprocessor, and {budget.blocks} must")
    if kernel.instructions and kernel.instructions > (budget.instructions or 0):
        found.append(f"it takes {kernel.instructions:.1f} instructions a position, and may take {budget.instructions}")
    return found


def main(module: Path) -> bool:
    if not module.exists():
        raise SystemExit(f"{module} is missing.\n  Run scripts/build.sh with the CUDA toolkit's nvcc on the PATH.")
    kernels = measure(module)
    print(f"{'kernel':<48} registers  spilled bytes  blocks  instructions a position  budget")
    for name, registers, spilled_bytes, blocks, instructions in kernels:
        counted = f"{instructions:.1f}" if instructions else "-"
        allowed = BUDGETS.get(name, Budget(0)).instructions or "-"
        print(f"{name:<48} {registers:>9}  {spilled_bytes:>13}  {blocks:>6}  {counted:>23}  {allowed:>6}")
    print("Where no instructions are given, the model's shared memory may allow fewer blocks.")

    faults = [f"{kernel.name}: {excess}" for kernel in kernels for excess in excesses(kernel)]
    missing = sorted(BUDGETS.keys() - {kernel.name for kernel in kernels})
    faults += [f"{name}: it has a budget, but the module has no sm_90 code for it" for name in missing]
    print("\n".join(faults) or "Every kernel is within its budget.")
    return not faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("module", type=Path, nargs="?", default=ROOT / "build/lib/libdin_cuda.so")
    raise SystemExit(0 if main(parser.parse_args().module) else 1)
