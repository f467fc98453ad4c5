"""The kernel library beside torch, on inputs of 256 MB or more: `python -m benchmarks.library`.

A speed counts each input and each result once, however often either side really moves them.
Times come from CUDA graphs, so they leave Python out.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import whisper_gpu_kernels as ours
from benchmarks.machine import describe
from whisper_gpu_kernels.library.dispatch import kernels_for

INPUT_BYTES = 256 * 2**20
CALLS = 4  # in one graph
TOLERANCE = {torch.float32: 1e-4, torch.float16: 3e-3, torch.bfloat16: 2e-2}  # relative, in norm
HALF, BRAIN, SINGLE = torch.float16, torch.bfloat16, torch.float32

# Whisper runs fused forms of these, on the same building blocks, and none of the others.
IN_WHISPER = ("layer_norm", "conv1d", "log_softmax")

TORCH_REDUCTIONS: dict[Any, Callable[..., Tensor]] = {
    "l1": partial(torch.linalg.vector_norm, ord=1),
    "l2": torch.linalg.vector_norm,
    "log_sum": lambda x, dim: x.sum(dim).log(),
    "log_sum_exp": torch.logsumexp,
    "max": torch.amax,
    "mean": torch.mean,
    "min": torch.amin,
    "prod": lambda x, dim: x.prod(*dim),
    "sum": torch.sum,
    "sum_square": lambda x, dim: torch.linalg.vector_norm(x, dim=dim).square(),
}


class Case(NamedTuple):
    operation: str
    detail: str
    shapes: Sequence[tuple[int, ...]]  # of the arguments. -1 makes the first one large enough
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    dtype: torch.dtype = HALF
    channels_last: bool = False
    values: tuple[float, float] = (-2.0, 2.0)

    def arguments(self, device: torch.device, input_bytes: int = INPUT_BYTES) -> list[Tensor]:
        """Uninitialised."""
        free = ceil(input_bytes / self.dtype.itemsize / -prod(self.shapes[0]))
        tensors = []
        for shape in self.shapes:
            sizes = [free if size == -1 else size for size in shape]
            order = list(range(len(sizes)))
            if self.channels_last and len(sizes) > 2:
                order.append(order.pop(1))
            tensors.append(torch.empty_permuted(sizes, order, dtype=self.dtype, device=device))
        return tensors


def cases() -> Iterator[Case]:
    yield from _layer_norms()
    yield from _softmaxes()
    for dtype in (HALF, SINGLE):
        yield Case("exp", "", [(-1,)], ours.exp, torch.exp, dtype)
        yield Case("min_max", "", [(-1,)], ours.min_max, torch.aminmax, dtype)
    yield Case("exp", "", [(2**27 + 1,)], ours.exp, torch.exp)
    yield from _reductions()
    yield from _columns()
    yield from _depthwise()
    yield from _convolutions()


def _layer_norms() -> Iterator[Case]:
    def plain(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x, weight.shape, weight, bias)

    rows = [
        (64, HALF),
        (1280, HALF),
        (1280, SINGLE),
        (1001, HALF),
        (8192, BRAIN),
        (2**16, HALF),
        (2**22, HALF),
    ]
    for width, dtype in rows:
        yield Case(
            "layer_norm", "", [(-1, width), (width,), (width,)], ours.layer_norm, plain, dtype
        )
    yield Case(
        *("layer_norm", "residual", [(-1, 1280), (-1, 1280), (1280,), (1280,)]),
        lambda x, residual, *affine: ours.layer_norm(x, *affine, residual=residual),
        lambda x, residual, *affine: plain(x + residual, *affine),
    )


def _softmaxes() -> Iterator[Case]:
    def case(name: str, shape: tuple[int, ...], dim: int, dtype: torch.dtype = HALF) -> Case:
        calls = (partial(getattr(library, name), dim=dim) for library in (ours, torch))
        return Case(name, f"dim {dim}", [shape], next(calls), next(calls), dtype)

    for width in (64, 197, 1500, 4096, 16384, 32768, 51865, 2**17):
        yield case("softmax", (-1, width), 1)
    yield case("softmax", (-1, 1024), 1, SINGLE)
    yield case("softmax", (4, -1), 1, SINGLE)
    yield case("softmax", (-1, 256, 4096), 1)
    yield case("softmax", (-1, 80, 13, 13), 1)
    yield case("softmax", (8192, -1), 0)
    yield Case(
        *("softmax", "smooth", [(-1, 4096)], partial(ours.softmax, smooth=True)),
        lambda x: F.pad(x, (0, 1)).softmax(-1)[:, :-1],
    )
    yield case("log_softmax", (-1, 4096), 1, BRAIN)
    yield case("log_softmax", (-1, 51866), 1, SINGLE)
    yield case("log_softmax", (4, -1), 1)


def _reductions() -> Iterator[Case]:
    def case(op: Any, shape: tuple[int, ...], *axes: int, dtype: torch.dtype = HALF) -> Case:
        return Case(
            *("reduce", f"{op}, axes {' '.join(map(str, axes))}", [shape]),
            *(partial(ours.reduce, op=op, axes=axes), partial(TORCH_REDUCTIONS[op], dim=axes)),
            dtype,
            values={"log_sum": (0.0, 2.0), "prod": (0.99, 1.01)}.get(op, (-2.0, 2.0)),
        )

    for op in TORCH_REDUCTIONS:
        yield case(op, (-1, 4096), 1)
    yield case("sum", (-1, 32), 1)
    yield case("sum", (-1, 1001), 1)
    yield case("sum", (-1, 51865), 1)
    yield case("sum", (4, -1), 1)
    yield case("sum", (-1,), 0, dtype=SINGLE)
    yield case("sum", (-1, 1024), 0)
    yield case("sum", (8, -1), 0, dtype=SINGLE)
    yield case("max", (-1, 256, 1024), 1, dtype=BRAIN)
    yield case("mean", (-1, 256, 56, 56), 0, 2, 3)
    yield case("mean", (-1, 2048, 7, 7), 2, 3)
    yield case("mean", (-1, 256, 56, 56), 2, 3)._replace(channels_last=True)
    yield case("log_sum_exp", (-1, 1024), 0)


def _columns() -> Iterator[Case]:
    for stride, dtype in ((1, HALF), (2, SINGLE)):
        detail = f"3 x 3, stride {stride}"
        window: dict[str, Any] = {"padding": 1, "stride": stride}
        unfolds = [partial(call, kernel_size=3, **window) for call in (ours.im2col, F.unfold)]
        yield Case("im2col", detail, [(-1, 64, 112, 112)], unfolds[0], unfolds[1], dtype)
        folds = [
            partial(call, output_size=112, kernel_size=3, **window)
            for call in (ours.col2im, F.fold)
        ]
        yield Case("col2im", detail, [(-1, 576, (112 // stride) ** 2)], folds[0], folds[1], dtype)
    yield Case(
        *("col2im", "1 x 1", [(-1, 256, 56 * 56)], partial(ours.col2im, output_size=56)),
        lambda product: product.contiguous().unflatten(2, (56, 56)),
        channels_last=True,
    )


def _depthwise() -> Iterator[Case]:
    def case(channels: int, side: int, taps: int, stride: int, dtype: torch.dtype = HALF) -> Case:
        window: dict[str, Any] = {"stride": stride, "padding": taps // 2}
        return Case(
            *("depthwise_conv2d", f"{taps} x {taps}, stride {stride}"),
            [(-1, channels, side, side), (channels, 1, taps, taps)],
            partial(ours.depthwise_conv2d, **window),
            partial(F.conv2d, groups=channels, **window),
            dtype,
        )

    plain = case(144, 56, 3, 1)
    fused = plain._replace(
        detail="3 x 3, bias, relu6",
        shapes=[*plain.shapes, (144,)],
        ours=partial(plain.ours, activation="relu6"),
        theirs=lambda *arguments: F.relu6(plain.theirs(*arguments), inplace=True),
    )
    for each in (
        plain,
        fused,
        case(96, 112, 3, 2),
        case(384, 14, 7, 1),
        case(128, 56, 3, 1, SINGLE),
    ):
        yield each
        yield each._replace(channels_last=True)


def _convolutions() -> Iterator[Case]:
    def case(x: tuple[int, ...], outputs: int, taps: int, stride: int, activation: str) -> Case:
        name, kernel = f"conv{len(x) - 2}d", (taps,) * (len(x) - 2)
        window = {"stride": stride, "padding": taps // 2}
        detail = f"{outputs} outputs, {' x '.join(map(str, kernel))}, stride {stride}, {activation}"
        return Case(
            *(name, detail, [x, (outputs, x[1], *kernel), (outputs,)]),
            partial(getattr(ours, name), activation=activation, **window),
            lambda *arguments: getattr(F, activation)(getattr(F, name)(*arguments, **window)),
        )

    yield case((-1, 1280, 3000), 1280, 3, 2, "gelu")
    for each in (
        case((-1, 256, 28, 28), 256, 3, 1, "relu"),
        case((-1, 3, 224, 224), 64, 7, 2, "relu"),
    ):
        yield each
        yield each._replace(channels_last=True)
    yield case((-1, 64, 56, 56), 64, 3, 1, "relu")._replace(channels_last=True)
    yield case((-1, 64, 56, 56), 64, 3, 1, "relu")._replace(dtype=SINGLE)


def seconds(call: Callable[[], object]) -> float:
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for _ in range(CALLS):
            call()
        graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])) / CALLS / 1e3


def copy_bandwidth(device: torch.device) -> float:
    """GB/s, read and written."""
    source = torch.randn(INPUT_BYTES // 4, device=device)
    copy = partial(torch.empty_like(source).copy_, source)
    return 2 * source.nbytes / 1e9 / seconds(copy)


def checked_result(case: Case, arguments: Sequence[Tensor]) -> Tensor:
    results = case.ours(*arguments), case.theirs(*map(Tensor.float, arguments))
    actual, expected = (torch.stack(each) if isinstance(each, tuple) else each for each in results)
    norm = partial(torch.linalg.vector_norm, dtype=torch.float32)
    error = float(norm(actual - expected) / norm(expected))
    if actual.shape != expected.shape or not error < TOLERANCE[case.dtype]:
        raise ArithmeticError(f"the result is {error:.1e} from torch's in float32")
    return actual


def label(case: Case, x: Tensor) -> list[str]:
    name = f"`{case.operation}`" + " *" * (case.operation in IN_WHISPER)
    shape = " x ".join(map(str, x.shape)) + ", channels-last" * case.channels_last
    return [name, case.detail, shape, str(case.dtype).removeprefix("torch.")]


def figures(case: Case, arguments: Sequence[Tensor], bandwidth: float) -> list[str]:
    for each in arguments:
        each.uniform_(*case.values)
    result = checked_result(case, arguments)
    bound_by_memory = not case.operation.startswith("conv")
    if bound_by_memory:
        work = sum(each.nbytes for each in (*arguments, result)) / 1e9
    else:
        work = 2 * result.numel() * arguments[1][0].numel() / 1e12
    speed, rival = (work / seconds(partial(call, *arguments)) for call in (case.ours, case.theirs))
    unit, of_copy = ("GB/s", f"{speed / bandwidth:.0%}") if bound_by_memory else ("TFLOP/s", "")
    return [unit, f"{speed:.0f}", f"{rival:.0f}", f"{speed / rival:.2f}x", of_copy]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.library", description=__doc__)
    parser.add_argument("operations", nargs="*", help="only these (default: all)")
    wanted = parser.parse_args().operations
    chosen = [case for case in cases() if not wanted or case.operation in wanted]
    device = torch.device("cuda", 0)
    if not torch.cuda.is_available() or not (gpu := kernels_for(device)):
        parser.error("this needs an NVIDIA GPU")
    torch.backends.cudnn.allow_tf32 = False  # like ours
    with gpu.compiling():
        for case in chosen:
            case.ours(*case.arguments(device))

    bandwidth = copy_bandwidth(device)
    print(f"{describe(device)}\nA copy moves {bandwidth:.0f} GB/s. * Whisper uses a fused form.\n")
    header = ["Call", "Case", "Input", "Type", "Unit", "Ours", "torch", "Ratio", "Of a copy"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    failed = False
    for case in chosen:
        arguments = case.arguments(device)
        try:
            cells = figures(case, arguments, bandwidth)
        except (ArithmeticError, RuntimeError) as error:
            cells, failed = [f"failed: {error}"], True
        print(f"| {' | '.join(label(case, arguments[0]) + cells)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
