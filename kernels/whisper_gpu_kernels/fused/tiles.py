"""The tile for each matrix product, by rule.

The figures come from sweeps on an H100, of its own code and of that for compute capability 8.6.
"""

from torch import Tensor
from triton import cdiv

from ..target import Target
from ..weights import Quantized, Weight, parts_of
from .gemm import GemmTile
from .matvec import MatvecTile

FEW_ROWS = 8
LONG_INPUTS = 3000  # of a feed-forward's second layer, whose tiles must be narrow to fit
TWO_WINDOWS = 3000  # rows
SHARED_MEMORY_SLACK = 2048  # bytes, for barriers and alignment

# A batched step waits for its slowest program, so it takes the first of these that needs no more
# programs than the GPU has multiprocessors.
ONE_WAVE = (
    GemmTile(rows=64, outputs=16, inputs=256, stages=5),
    GemmTile(rows=64, outputs=32, inputs=256, stages=4),
    GemmTile(rows=64, outputs=64, inputs=128, stages=6),
    GemmTile(rows=64, outputs=128, inputs=128, stages=4),
    GemmTile(rows=128, outputs=128, inputs=64, stages=5),
)
SIXTEEN_ROWS = GemmTile(rows=16, outputs=32, inputs=256, stages=6)

# Programs stay resident when there are several waves.
FEW_WAVES = GemmTile(rows=128, outputs=128, inputs=64, stages=5, resident=1)
MANY_WAVES = GemmTile(rows=128, outputs=256, inputs=64, stages=4, warps=8, resident=1, pieces=4)
MANY_WAVES_WITH_GELU = MANY_WAVES._replace(stages=3, pieces=1)
SIXTEEN_LOGIT_ROWS = GemmTile(rows=16, outputs=128, inputs=64, stages=4, resident=2)
LOGIT_ROWS = GemmTile(rows=64, outputs=128, inputs=64, stages=6, resident=1)

# With both operands in 8 bits, the epilogue takes as long as a short product. Two small programs on
# a multiprocessor hide each other's.
EIGHT_BITS = GemmTile(rows=128, outputs=128, inputs=128, stages=3)
EIGHT_BIT_WAVES = MANY_WAVES._replace(inputs=128, stages=3, pieces=1)
EIGHT_BIT_LONG_WAVES = MANY_WAVES._replace(inputs=128)

# Other cards' products take their operands from registers, so a wider tile or a longer step spills.
WAVES_OFF_HOPPER = GemmTile(rows=128, outputs=128, inputs=32, stages=5, pieces=2)
EIGHT_BITS_OFF_HOPPER = WAVES_OFF_HOPPER._replace(inputs=64, pieces=4)
THIRTY_TWO_ROWS = GemmTile(rows=32, outputs=32, inputs=128, stages=5)

# Exact float32 products cannot use tensor cores, and no tile makes them fast.
FLOAT32 = GemmTile(rows=32, outputs=64, inputs=32, stages=3)


def for_linear(target: Target, rows: int, weight: Weight, gelu: bool) -> MatvecTile | GemmTile:
    values = parts_of(weight)[0]
    if isinstance(weight, Quantized) and weight.form.inputs != "wide":
        return _for_eight_bits(target, rows, values, gelu)
    return _for_few_rows(target, rows, values) or _for_batch(target, rows, values, gelu)


def for_cross_caches(target: Target, weight: Tensor) -> GemmTile:
    if weight.element_size() == 4:
        return FLOAT32
    return MANY_WAVES if target.is_hopper else _in_pairs(target, WAVES_OFF_HOPPER)


def for_logits(target: Target, rows: int, weight: Tensor) -> MatvecTile | GemmTile:
    if weight.element_size() == 4:
        return FLOAT32
    if rows == 1 and (narrow := _for_few_rows(target, rows, weight)):
        return narrow._replace(outputs=8)
    tile = SIXTEEN_LOGIT_ROWS if _takes_sixteen_rows(target, rows) else LOGIT_ROWS
    tile = _fitted(target, tile, result_bytes=4)
    return tile if target.is_hopper else tile._replace(resident=0)


def _for_eight_bits(target: Target, rows: int, weight: Tensor, gelu: bool) -> GemmTile:
    outputs, inputs = weight.shape
    if not target.is_hopper:
        return _in_pairs(target, EIGHT_BITS_OFF_HOPPER, operand_bytes=1)
    if gelu or rows <= TWO_WINDOWS or outputs % MANY_WAVES.outputs:
        return EIGHT_BITS
    return EIGHT_BIT_LONG_WAVES if inputs > LONG_INPUTS else EIGHT_BIT_WAVES


def _for_batch(target: Target, rows: int, weight: Tensor, gelu: bool) -> GemmTile:
    if weight.element_size() == 4:
        return FLOAT32
    if _takes_sixteen_rows(target, rows):
        return _fitted(target, SIXTEEN_ROWS)
    if not target.is_hopper:
        return _off_hopper(target, rows, len(weight))
    for tile in ONE_WAVE:
        if _waves(target, tile, rows, len(weight)) <= 1:
            return _fitted(target, tile)
    if gelu:
        return MANY_WAVES_WITH_GELU
    return FEW_WAVES if rows <= TWO_WINDOWS or len(weight) % MANY_WAVES.outputs else MANY_WAVES


def _off_hopper(target: Target, rows: int, outputs: int) -> GemmTile:
    """Such a card may have few multiprocessors, and no arithmetic to spare on padding."""
    if rows <= THIRTY_TWO_ROWS.rows:
        return _fitted(target, THIRTY_TWO_ROWS)
    for tile in ONE_WAVE[:-1]:
        if _waves(target, tile, rows, outputs) <= 1:
            return _fitted(target, tile)
    return _fitted(target, tile) if rows <= tile.rows else _in_pairs(target, WAVES_OFF_HOPPER)


def _in_pairs(target: Target, tile: GemmTile, operand_bytes: int = 2) -> GemmTile:
    """As many stages as let two programs share a multiprocessor, and hide each other's epilogue."""
    buffers = (
        target.shared_memory // 2 // ((tile.rows + tile.outputs) * tile.inputs * operand_bytes)
    )
    return tile._replace(stages=min(tile.stages, buffers + 1))  # the last stage is in registers


def _takes_sixteen_rows(target: Target, rows: int) -> bool:
    """Every tile sums its inputs in the same order, but the smallest may use other instructions."""
    return rows <= 16 and not target.repeatable


def _waves(target: Target, tile: GemmTile, rows: int, outputs: int) -> float:
    return cdiv(rows, tile.rows) * cdiv(outputs, tile.outputs) / target.multiprocessors


def _for_few_rows(target: Target, rows: int, weight: Tensor) -> MatvecTile | None:
    outputs, inputs = weight.shape
    if target.repeatable or rows > FEW_ROWS or inputs % 128 or weight.element_size() == 4:
        return None
    is_long = inputs > LONG_INPUTS
    if rows > 1:
        is_wide = cdiv(outputs, 16) > target.multiprocessors and not is_long
        return MatvecTile(FEW_ROWS, 32 if is_wide else 16, warps=8 if is_long else 4)
    size, chunk = weight.element_size(), min(inputs & -inputs, 1024 if is_long else 256)
    if is_long:
        return MatvecTile(1, 2, warps=2 * size, chunk=chunk)
    return MatvecTile(1, 16 if outputs >= 2 * size * inputs else 8, warps=4, chunk=chunk)


def _fitted(target: Target, tile: GemmTile, result_bytes: int = 2) -> GemmTile:
    """Fewer stages, and then shorter ones, until the tile fits the card's shared memory."""
    result = tile.rows * tile.outputs * result_bytes
    room = target.shared_memory // max(tile.resident, 1) - SHARED_MEMORY_SLACK - result
    stages = room // (2 * (tile.rows + tile.outputs) * tile.inputs)
    if stages < 3:
        return _fitted(target, tile._replace(inputs=tile.inputs // 2), result_bytes)
    return tile._replace(stages=min(stages, tile.stages))
