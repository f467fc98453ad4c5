import pytest
import torch

from whisper_gpu_kernels import batched, reference
from whisper_gpu_kernels.batch import AlignedText
from whisper_gpu_kernels.caches import CacheLayout, frame_scales, read_audio

HEADS = [(0, 1), (1, 0), (1, 2)]  # layer and number
# Queries, those of them to skip, and frames: across tiles and blocks, and too short to mirror.
SIZES = [(23, 3, 130), (3, 1, 9), (7, 0, 3), (6, 2, 1), (17, 0, 58), (5, 1, 59)]


def make_texts(layout, sizes):
    texts, first = [], 0
    for length, skipped, frames in sizes:
        cache = layout.cross_cache()
        if layout.int8_audio:
            cache.random_(-127, 128)
            frame_scales(cache).uniform_(1, 3)
        else:
            cache.normal_()
        texts.append(AlignedText(cache, slice(first, first + length), skipped, frames))
        first += length
    return texts


def starts_by_openai(q, text):
    from whisper.timing import dtw_cpu, median_filter

    keys = torch.stack([read_audio(text.cross_cache, (layer, 0, head)) for layer, head in HEADS])
    scores = q[:, text.queries].double() @ keys[:, : text.frames].double().mT / 8
    weights = scores.cpu().softmax(dim=-1)
    spread, mean = torch.std_mean(weights, dim=-2, keepdim=True, correction=0)
    matrix = median_filter(((weights - mean) / spread).nan_to_num(), 7).mean(dim=0)
    tokens, frames = dtw_cpu.py_func(-matrix[text.skipped : -1].numpy())
    return [frames[tokens == token][0] for token in range(tokens.max() + 1)]


@pytest.mark.parametrize("int8_audio", [False, True])
def test_warp_time_matches_openai_whisper(fused, device, dtype, randn, int8_audio):
    torch.manual_seed(0)
    texts = make_texts(CacheLayout(2, 3, 136, dtype, device, int8_audio), SIZES)
    q = randn(len(HEADS), texts[-1].queries.stop, 64)
    heads = torch.tensor(HEADS, device=device).T.contiguous()
    expected = [start for text in texts for start in starts_by_openai(q, text)]
    for ops in (reference, batched, fused):
        assert ops.warp_time(q, heads, texts).tolist() == expected


def test_frames_that_no_token_attends_to_do_not_spoil_the_path(fused, device):
    torch.manual_seed(0)
    [text] = make_texts(CacheLayout(2, 3, 48, torch.float32, device), [(9, 1, 48)])
    q = torch.randn(len(HEADS), 9, 64, device=device)
    q[..., 0], text.cross_cache[..., 0] = 50, 0
    text.cross_cache[..., :12, 0] = -50
    heads = torch.tensor(HEADS, device=device).T.contiguous()
    starts = fused.warp_time(q, heads, [text]).tolist()
    assert starts == reference.warp_time(q, heads, [text]).tolist()
    assert starts == sorted(starts) and starts[-1] > 12
