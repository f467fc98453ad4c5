"""How the device's memory is shared between weights, scratch space and caches."""

from dataclasses import dataclass

import torch

from whisper_gpu_kernels.batched.pools import GROWTH
from whisper_gpu_kernels.caches import HEAD_SIZE

from ..errors import DeviceError
from ..model.config import ModelConfig
from ..model.precision import Precision
from ..search.request import MAX_WIDTH
from .memory import free_bytes, shares_system_memory

# Past 128 windows a step is all cross-attention, and a larger batch gains nothing. With more than
# 8, one of large-v3's pools would pass 2**31 elements, which some of Metal's operations refuse.
MOST_WINDOWS = {"cuda": 128, "mps": 8, "cpu": 32}
CPU_CACHE_BYTES = 2 << 30
ENCODER_WINDOWS = 64  # in one pass; enough to hide the last, partial wave of tiles
GRAPHED_WINDOWS = 2, 8  # the largest graphed pass: in any budget, and where memory is plentiful
# The windows of a short pass, times the encoder's layers and its width squared. A clip waits for
# the passes that are queued when it comes, and this is 8 of turbo's windows, or 26 ms on an H100.
SHORT_PASS_WORK = 8 * 32 * 1280**2
ALIGNED_TOKENS = 4096  # in one pass
USUAL_WIDTH = 5
CACHE_GRAIN = 64  # positions; a few sizes of block keep the allocator from fragmenting
USABLE = 0.92  # of the limit; the rest goes to the allocator's rounding
SMALLER = "choose a smaller model or compute_type int8"


@dataclass(frozen=True)
class Budget:
    cache_bytes: int
    least_bytes: int  # for the model and one window
    slot_bytes: int
    position_bytes: int
    row_scratch_bytes: int  # logits, which the graphs of several batch sizes each hold
    max_positions: int
    max_windows: int
    max_rows: int
    encoder_windows: int
    scratch_bytes: int  # what the encoder's passes use, and other work may between them
    # A CPU takes seconds to fill its batch, so it starts small, for the first text to come early.
    slow_start: bool = False
    short_pass_windows: int = ENCODER_WINDOWS
    graphed_windows: int = GRAPHED_WINDOWS[0]

    def search_bytes(self, width: int, positions: int) -> int:
        return width * (cache_positions(positions) * self.position_bytes + self.row_scratch_bytes)


def cache_positions(needed: int) -> int:
    return -(-needed // CACHE_GRAIN) * CACHE_GRAIN


def plan(
    config: ModelConfig,
    precision: Precision,
    device: torch.device,
    batch_size: int | None,
    max_memory: int | None,
    *,
    pooled: bool = False,
) -> Budget:
    """Made before the weights are loaded, so that a model that cannot fit is refused at once.

    `pooled` is for the torch path on a GPU, whose caches are kept in `Pools`.
    """
    layout = precision.layout(config, device)
    weights, slot = precision.weight_bytes(config), layout.slot_bytes
    row_text = config.n_text_ctx * layout.position_bytes
    row_scratch = 4 * config.n_vocab * torch.float32.itemsize
    if pooled:  # torch also writes out the log-probabilities, and one layer of a row's history
        row_scratch = 2 * row_scratch + 2 * row_text // layout.layers
    # The residual stream, its norm, the queries, keys and values, and the fourfold hidden layer.
    window_scratch = 12 * config.n_audio_ctx * config.n_state * layout.dtype.itemsize
    # Three float32 copies of a window's scores, and the queries of a whole pass.
    head_scratch = 12 * config.n_text_ctx // 2 * config.n_audio_ctx + 8 * ALIGNED_TOKENS * HEAD_SIZE
    # The encoder's graphs; word alignment; voice activity and the rest.
    fixed_scratch = 3 * window_scratch + len(config.alignment_heads) * head_scratch + (160 << 20)
    one_search = USUAL_WIDTH * (row_text + row_scratch)
    least = weights + fixed_scratch + window_scratch + slot + one_search

    limit = _limit(device, int(least / USABLE) + 1, max_memory)
    spare = int(limit * USABLE) - least
    if spare < 0:
        raise DeviceError(
            f"this model needs {least / USABLE / 1e9:.1f} GB and {limit / 1e9:.1f} GB is "
            f"available; {SMALLER}, or raise max_memory if you set it"
        )

    on_gpu = device.type != "cpu"
    windows = min(batch_size or MOST_WINDOWS[device.type], 1 + spare // slot)
    encoded = min(windows, ENCODER_WINDOWS, 1 + spare // (6 * window_scratch)) if on_gpu else 1
    graphed = GRAPHED_WINDOWS[encoded == ENCODER_WINDOWS]
    spare -= (encoded - 1 + graphed - GRAPHED_WINDOWS[0]) * window_scratch
    rows = max(windows * USUAL_WIDTH, MAX_WIDTH)
    if pooled:
        # One pool cannot lend to the other, so each window brings a whole search's room with it.
        # Attention may copy a layer of it, and a pool that grows is briefly there twice.
        window_bytes = slot + slot // layout.layers + max(slot, USUAL_WIDTH * row_text) // GROWTH
        windows = min(windows, 1 + spare // (window_bytes + one_search))
        spare_rows = (spare - (windows - 1) * window_bytes) // (row_text + row_scratch)
        rows = min(max(windows * USUAL_WIDTH, MAX_WIDTH), USUAL_WIDTH + spare_rows)
    return Budget(
        cache_bytes=spare + slot + one_search,
        least_bytes=int(least / USABLE),
        slot_bytes=slot,
        position_bytes=layout.position_bytes,
        row_scratch_bytes=row_scratch,
        max_positions=config.n_text_ctx,
        max_windows=windows,
        max_rows=rows,
        encoder_windows=min(encoded, windows),
        scratch_bytes=encoded * window_scratch,
        slow_start=not on_gpu,
        short_pass_windows=max(1, SHORT_PASS_WORK // (config.n_audio_layer * config.n_state**2)),
        graphed_windows=graphed,
    )


def _limit(device: torch.device, least: int, max_memory: int | None) -> int:
    if device.type == "cpu":
        return max_memory or least + CPU_CACHE_BYTES
    free = free_bytes(device)
    # Taking all of the system's memory would send every other program to swap.
    usual = max(free // 2, least) if shares_system_memory(device) else free
    return min(free, max_memory or usual)


def out_of_memory(budget: Budget) -> DeviceError:
    return DeviceError(
        f"the GPU ran out of memory: the model and one window need {budget.least_bytes / 1e9:.1f} "
        f"GB; stop other programs that use it, lower beam_size and best_of, or {SMALLER}"
    )
