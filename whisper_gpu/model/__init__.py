"""Whisper's encoder and decoder, written in the operations of `whisper_gpu_kernels`."""
