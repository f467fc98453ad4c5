"""The networks against what their originals gave for the second sample clip."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from whisper_gpu.speakers import segmentation
from whisper_gpu.speakers.embedding import MOST_SAMPLES, Embedder
from whisper_gpu.speakers.segmentation import Segmenter
from whisper_gpu_kernels import reference

ORIGINALS = json.loads((Path(__file__).parent / "originals.json").read_text())
CPU = torch.device("cpu")


@pytest.fixture
def clip(voices):
    return torch.tensor(voices["low"][1])[None]


@pytest.mark.parametrize("kernels", [None, reference])
def test_segmentation_matches_onnxruntime(weights, clip, kernels):
    ours = Segmenter(weights.segmentation, CPU, kernels).log_probabilities(clip)[0, ::8]
    np.testing.assert_allclose(ours, ORIGINALS["segmentation"], atol=1e-3)


def test_a_gpus_way_to_convolve_gives_the_same(weights, clip, monkeypatch):
    monkeypatch.setattr(segmentation, "conv1d", segmentation._convolve_by_product)
    ours = Segmenter(weights.segmentation, CPU).log_probabilities(clip.repeat(2, 1))[1, ::8]
    np.testing.assert_allclose(ours, ORIGINALS["segmentation"], atol=1e-3)


def test_the_embedding_matches_kaldis_filterbank_and_the_publishers_network(weights, clip):
    embedder = Embedder(weights.embedding, CPU)
    [ours] = embedder.forward(embedder.features(clip[:, :MOST_SAMPLES]))
    np.testing.assert_allclose(ours, ORIGINALS["embedding"], atol=1e-3)


@pytest.mark.cuda
def test_a_gpu_hears_what_a_cpu_does(weights, model, conversation):
    chunks = torch.tensor(conversation).unfold(0, 160_000, 10_000)
    pieces = torch.tensor(conversation).unfold(0, MOST_SAMPLES, 10_000)
    activity = Segmenter(weights.segmentation, CPU).activity(chunks)
    for kernels in (None, model._engine().ops):
        ours = Segmenter(weights.segmentation, model.device, kernels).activity(chunks.cuda())
        assert (ours.cpu() - activity).abs().mean() < 1e-3
    ours = Embedder(weights.embedding, model.device).embed(pieces.cuda())
    np.testing.assert_allclose(
        ours.cpu(), Embedder(weights.embedding, CPU).embed(pieces), atol=1e-3
    )
