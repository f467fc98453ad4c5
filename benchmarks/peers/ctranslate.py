"""faster-whisper on real speech, and its engine, CTranslate2, on the fixed work."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from ctranslate2.converters.transformers import WhisperLoader
from transformers import AutoTokenizer

from benchmarks.comparison import Generate
from benchmarks.peers.huggingface import build_model
from benchmarks.settings import Settings
from benchmarks.speech import Transcribe
from whisper_gpu.model.checkpoints import Checkpoint, open_checkpoint


def convert(checkpoint: Checkpoint, settings: Settings) -> str:
    """Write the weights in CTranslate2's format, and return the folder."""
    model = build_model(checkpoint, settings.model, torch.device("cpu"), settings.dtype)
    spec = WhisperLoader()(model, AutoTokenizer.from_pretrained(settings.model))
    spec.validate()  # `optimize` would only compare every pair of tensors, to save disk space
    folder = tempfile.mkdtemp(dir=settings.scratch)
    spec.save(folder)
    shutil.copy(settings.model / "tokenizer.json", folder)
    frontend = {"feature_size": checkpoint.config.n_mels}  # or faster-whisper would assume 80
    Path(folder, "preprocessor_config.json").write_text(json.dumps(frontend))
    return folder


def _compute_type(settings: Settings) -> str:
    is_mixed = settings.on_gpu and settings.compute_type == "int8"
    return "int8_float16" if is_mixed else settings.compute_type


def prepare_fixed(checkpoint: Checkpoint, settings: Settings) -> Callable[[], Generate]:
    folder = convert(checkpoint, settings)
    tokenizer = checkpoint.tokenizer
    prompt = [*tokenizer.sot_sequence("en", "transcribe"), tokenizer.no_timestamps]

    def load() -> Generate:
        model = ctranslate2.models.Whisper(
            folder,
            device=settings.device.type,
            device_index=settings.device.index or 0,
            compute_type=_compute_type(settings),
        )

        def generate(mel: torch.Tensor, beam: int) -> int:
            features = ctranslate2.StorageView.from_array(mel if mel.is_cuda else mel.numpy())
            results = model.generate(
                model.encode(features),
                [prompt] * len(mel),
                beam_size=beam,
                max_length=2 * settings.tokens,  # half of it is kept for a prompt
                suppress_tokens=[-1, tokenizer.eot],
            )
            return min(len(result.sequences_ids[0]) for result in results)

        return generate

    return load


def load_speech_model(folder: str, settings: Settings) -> Any:
    import faster_whisper

    return faster_whisper.WhisperModel(
        folder,
        device=settings.device.type,
        device_index=settings.device.index or 0,
        compute_type=_compute_type(settings),
        cpu_threads=0 if settings.on_gpu else torch.get_num_threads(),
    )


def prepare_speech(settings: Settings, beam: int | None = None) -> Callable[[], Transcribe]:
    import faster_whisper

    folder = convert(open_checkpoint(settings.model), settings)

    def load() -> Transcribe:
        pipeline = faster_whisper.BatchedInferencePipeline(load_speech_model(folder, settings))

        def transcribe(audio: Any, language: str | None) -> str:
            segments, _ = pipeline.transcribe(
                str(audio) if isinstance(audio, Path) else audio,
                language=language,
                beam_size=beam or settings.beam,
                batch_size=32 if settings.on_gpu else 8,
            )
            return "".join(segment.text for segment in segments)

        return lambda paths, language: [transcribe(path, language) for path in paths]

    return load
