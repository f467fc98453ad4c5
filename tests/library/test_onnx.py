"""The onnx package's own node test cases, through the kernels, at each case's own tolerance.

The "expanded" twins are left out: they are the same data for a graph of other operators. The
library takes neither float64 nor bool, so those cases are cast to float32 and back.
"""

import re
from importlib import import_module

import numpy as np
import pytest
import torch
from onnx.backend.test.case import node as node_cases
from onnx.helper import get_attribute_value

import whisper_gpu_kernels as ops

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
MODULES = """col2im conv exp layernormalization logsoftmax softmax reducel1 reducel2 reduce_log_sum
    reduce_log_sum_exp reducemax reducemean reducemin reduceprod reducesum reducesumsquare"""


def reduction(name):
    op = re.sub("(?<=.)(?=[A-Z])", "_", name).lower()

    def run(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        return [ops.reduce(x, op, axes, bool(keepdims), bool(noop_with_empty_axes))]

    return run


def layer_normalization(x, weight, bias, axis=-1, epsilon=1e-5):
    """The two statistics that ONNX saves for training come from the library's reductions."""
    axes = range(axis % x.dim(), x.dim())
    mean = ops.reduce(x, "mean", axes, keepdims=True)
    variance = ops.reduce(x - mean, "sum_square", axes, keepdims=True) / weight.numel()
    return [ops.layer_norm(x, weight, bias, epsilon), mean, (variance + epsilon).rsqrt()]


def sides(pads):
    """ONNX lists every axis's start, and then every end."""
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True)) if pads else 0


def conv(x, weight, bias=None, *, kernel_shape, auto_pad=None, pads=None, strides=1, dilations=1):
    call = {1: ops.conv1d, 2: ops.conv2d}[len(kernel_shape)]
    if auto_pad == b"SAME_LOWER":  # which puts an odd element before: "same" in a mirror
        axes = tuple(range(2, x.dim()))
        return [call(x.flip(axes), weight.flip(axes), bias, strides, "same", dilations).flip(axes)]
    padding = "same" if auto_pad == b"SAME_UPPER" else sides(pads)
    return [call(x, weight, bias, strides, padding, dilations)]


def col2im(columns, size, block, pads=None, strides=1, dilations=1):
    return [
        ops.col2im(columns, size, block, padding=sides(pads), stride=strides, dilation=dilations)
    ]


OPERATORS = {
    **{f"Reduce{name}": reduction(name) for name in REDUCTIONS},
    "Softmax": lambda x, axis=-1: [ops.softmax(x, axis)],
    "LogSoftmax": lambda x, axis=-1: [ops.log_softmax(x, axis)],
    "Exp": lambda x: [ops.exp(x)],
    "LayerNormalization": layer_normalization,
    "Conv": conv,
    "Col2Im": col2im,
}


def collect():
    """Importing a module makes its cases. `collect_testcases` would make every operator's."""
    with np.errstate(all="ignore"):
        for module in MODULES.split():
            import_module(f"{node_cases.__name__}.{module}")
    return [case for case in node_cases._NodeTestCases if "_expanded" not in case.name]


CASES = collect()


def test_every_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(OPERATORS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, place):
    def argument(array):
        if array.dtype == np.int64:
            return array.tolist()
        dtype = torch.float16 if array.dtype == np.float16 else torch.float32
        return torch.tensor(array).to(place, dtype)

    (node,) = case.model.graph.node
    attributes = {each.name: get_attribute_value(each) for each in node.attribute}
    for inputs, outputs in case.data_sets:
        results = OPERATORS[node.op_type](*map(argument, inputs), **attributes)
        for result, expected in zip(results, outputs, strict=True):
            actual = result.cpu().numpy()
            actual = actual > 0 if expected.dtype == bool else actual.astype(expected.dtype)
            np.testing.assert_allclose(actual, expected, case.rtol, case.atol, strict=True)
