"""An LSTM's recurrence, for voice activity: a program a sequence, with the weights held on chip.

They fit only in float16, so the product's operands are rounded to that; the state stays float32.
"""

import triton
import triton.language as tl
from torch import Tensor

from .launcher import Launcher


@triton.jit
def tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit(do_not_specialize=["n_steps"], do_not_specialize_on_alignment=["lengths"])
def lstm_kernel(
    gates, weight, lengths, state, out, n_steps, HIDDEN: tl.constexpr, RESIDENT: tl.constexpr
):
    sequence = tl.program_id(0).to(tl.int64)
    units = tl.arange(0, HIDDEN)[None, :]
    gates += sequence * n_steps * 4 * HIDDEN + units
    out += sequence * n_steps * HIDDEN + units
    state += sequence * 2 * HIDDEN + units
    weight += units * HIDDEN + tl.arange(0, HIDDEN)[:, None]
    weights = ()
    for gate in tl.static_range(RESIDENT):
        weights += (tl.load(weight + gate * HIDDEN * HIDDEN).to(tl.float16),)

    output, cell = tl.load(state), tl.load(state + HIDDEN)
    for step in tl.range(tl.load(lengths + sequence), num_stages=3 if RESIDENT == 4 else 1):
        rounded = output.to(tl.float16)
        sums = ()
        for gate in tl.static_range(4):
            if gate < RESIDENT:
                own = weights[gate]  # type: ignore[var-annotated]
            else:
                own = tl.load(weight + gate * HIDDEN * HIDDEN).to(tl.float16)
            sums += (tl.dot(rounded, own, tl.load(gates + (4 * step + gate) * HIDDEN)),)
        admit, forget, update, reveal = sums  # type: ignore[misc]
        cell = tl.sigmoid(forget) * cell + tl.sigmoid(admit) * tanh(update)
        output = tl.sigmoid(reveal) * tanh(cell)
        tl.store(out + step * HIDDEN, output)
    tl.store(state, output)
    tl.store(state + HIDDEN, cell)


def lstm(gpu: Launcher, gates: Tensor, weight: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
    sequences, steps, _ = gates.shape
    hidden = weight.shape[1]
    out = gates.new_zeros(sequences, steps, hidden)
    # Where not all four gates fit, the rest pass through one more buffer at every step.
    resident = min(4, (gpu.target.shared_memory - 4096) // (2 * hidden * hidden))
    resident -= resident < 4
    arguments = (gates.contiguous(), weight, lengths, state, out, steps)
    gpu.launch(lstm_kernel, (sequences,), *arguments, HIDDEN=hidden, RESIDENT=resident, num_warps=8)
    return out
