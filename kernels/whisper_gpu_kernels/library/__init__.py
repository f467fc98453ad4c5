"""The general operations of an inference runtime.

`tensors` and `images` hold the public calls. Each checks its arguments and allocates its result,
which `kernels` fills on an NVIDIA GPU, and `reference` anywhere else.
"""
