import pytest
import torch

from whisper_gpu import DeviceError, ModelError, OptionError, load_model
from whisper_gpu.api import hardware

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)


def test_defaults_follow_the_device():
    assert hardware.default_model(CPU) == hardware.default_model(CPU, "translate") == "base"
    assert hardware.default_model(GPU) == "turbo"
    assert hardware.default_model(GPU, "translate") == "large-v3"
    assert hardware.choose_compute_type(None, CPU) == "float32"
    assert hardware.choose_compute_type(None, GPU) == "float16"


def test_fp16_means_what_it_does_in_openai_whisper(caplog):
    assert hardware.compute_type_for(False, GPU) == "float32"
    assert hardware.compute_type_for(True, GPU) == "float16"
    assert not caplog.text
    assert hardware.compute_type_for(True, CPU) == "float32"
    assert "float32" in caplog.text


@pytest.mark.parametrize(
    ("size", "count"),
    [("4GB", 4e9), ("4g", 4e9), ("3.5 GiB", 3.5 * 2**30), ("512MB", 512e6), (2**31, 2**31)],
)
def test_sizes_of_memory(size, count):
    assert hardware.parse_memory(size) == count


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"max_memory": 4}, OptionError, "such as 4GB"),
        ({"max_memory": "4,5GB"}, OptionError, "such as 4GB"),
        ({"batch_size": 0}, OptionError, "at least 1"),
        ({"compute_type": "int4"}, OptionError, "float32, float16, bfloat16, int8"),
        ({"compute_type": "float16", "device": "cpu"}, OptionError, "needs a GPU"),
        ({"device": "tpu"}, DeviceError, "unknown device"),
        ({"device": "cuda:99"}, DeviceError, "cuda:99"),
        ({"backend": "triton"}, OptionError, "kernels or torch"),
        ({"backend": "kernels", "device": "cpu"}, DeviceError, "need an NVIDIA GPU"),
        ({"name": "tiney"}, ModelError, "tiny"),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, cause):
    with pytest.raises(error, match=cause):
        load_model(**{"name": "tiny"} | arguments)
