"""Small seeded models, written by transformers, stand for the shapes that are too big to fetch."""

import itertools
import json

import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration
from whisper.audio import log_mel_spectrogram, pad_or_trim

from whisper_gpu import load_audio, load_model
from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import open_checkpoint, tensor_shapes

KINDS = {
    "english": {"vocab_size": 51864, "num_mel_bins": 80, "decoder_layers": 1},
    "multilingual": {"vocab_size": 51865, "num_mel_bins": 80, "decoder_layers": 1},
    "turbo": {"vocab_size": 51866, "num_mel_bins": 128, "decoder_layers": 4},
    "distilled": {"vocab_size": 51866, "num_mel_bins": 128, "decoder_layers": 2},
}


@pytest.fixture
def write(tmp_path, vocabularies):
    def write(shard_size="1GB", dtype=torch.float32, **changes):
        sizes = {"d_model": 128, "encoder_layers": 1, **KINDS["multilingual"]}
        for stack in ("encoder", "decoder"):
            sizes |= {f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 512}
        torch.manual_seed(0)
        model = WhisperForConditionalGeneration(WhisperConfig(**sizes | changes)).to(dtype).eval()
        model.save_pretrained(tmp_path, max_shard_size=shard_size)
        vocabulary = vocabularies.get(model.config.vocab_size, {})
        (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
        return model

    return write


def assert_same_weights(checkpoint, model):
    expected = model.model.state_dict()
    assert tensor_shapes(checkpoint.config).keys() == expected.keys()
    for name, tensor in expected.items():
        assert torch.equal(checkpoint.read(name), tensor), name


@pytest.mark.parametrize("kind", KINDS)
def test_each_shape_loads_and_chooses_the_tokens_that_transformers_does(
    kind, write, tmp_path, samples, device
):
    model = write(**KINDS[kind], init_std=0.1)
    checkpoint = open_checkpoint(tmp_path)
    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    assert [config.n_vocab, config.n_mels, config.n_text_layer] == list(KINDS[kind].values())
    assert_same_weights(checkpoint, model)

    audio = load_audio(samples[1].path)
    options = {"language": "en", "mode": "sequential", "beam_size": 1, "temperature": 0}
    options |= {"without_timestamps": True, "sample_len": 6, "no_speech_threshold": None}
    options |= {"suppress_tokens": range(tokenizer.eot, config.n_vocab)}
    with load_model(tmp_path, device=device, compute_type="float32") as ours:
        tokens = ours.transcribe(audio, **options).segments[0].tokens

    mel = log_mel_spectrogram(audio, config.n_mels, padding=480_000)[:, : len(audio) // 160]
    prompt = [*tokenizer.sot_sequence("en", "transcribe"), tokenizer.no_timestamps]
    with torch.no_grad():
        fed = torch.tensor([[*prompt, *tokens[:-1]]])
        logits = model(pad_or_trim(mel, 3000)[None], decoder_input_ids=fed).logits[0]
    assert list(tokens) == logits[-6:, : tokenizer.eot].argmax(-1).tolist()


def test_shards_in_half_precision(write, tmp_path):
    model = write(shard_size="1MB", dtype=torch.bfloat16)
    shards = sorted(tmp_path.glob("model-*.safetensors"))
    assert len(shards) > 1
    assert_same_weights(open_checkpoint(tmp_path), model)
    shards[1].unlink()
    with pytest.raises(ModelError, match=shards[1].name):
        open_checkpoint(tmp_path)


@pytest.mark.parametrize("n_shards", [1, 3])
def test_pickled_weights(write, tmp_path, n_shards):
    model = write()
    (tmp_path / "model.safetensors").unlink()
    state = model.state_dict()
    files = [f"pytorch_model-{index}.bin" for index in range(n_shards)]
    if n_shards == 1:
        files = ["pytorch_model.bin"]
    places = dict(zip(state, itertools.cycle(files)))
    for file in files:
        shard = {name: tensor for name, tensor in state.items() if places[name] == file}
        torch.save(shard, tmp_path / file)
    if n_shards > 1:
        (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    assert_same_weights(open_checkpoint(tmp_path), model)
    assert_same_weights(open_checkpoint(tmp_path / files[0]), model)


def test_a_fine_tune_without_side_files(write, tmp_path, tiny_checkpoint):
    write(**KINDS["turbo"])
    for path in tmp_path.glob("*.json"):
        path.unlink()
    checkpoint = open_checkpoint(tmp_path)
    assert checkpoint.config.alignment_heads == ((2, 0), (2, 1), (3, 0), (3, 1))
    assert checkpoint.tokenizer.encode(" Grüße") == tiny_checkpoint.tokenizer.encode(" Grüße")
    assert checkpoint.tokenizer.languages[-1] == "yue"


def test_the_vocabulary_may_come_from_tokenizer_json(write, tmp_path, vocabularies):
    write(**KINDS["english"])
    (tmp_path / "vocab.json").unlink()
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabularies[51864]}}))
    assert open_checkpoint(tmp_path).tokenizer.encode("Hello world") == [15496, 995]


@pytest.mark.parametrize(
    ("listed", "used"), [([[0, 1]], ((0, 1),)), ([[0, 1], [25, 6]], ((1, 0), (1, 1)))]
)
def test_alignment_heads_inherited_from_a_larger_model_are_ignored(write, tmp_path, listed, used):
    write(**KINDS["distilled"])
    (tmp_path / "generation_config.json").write_text(json.dumps({"alignment_heads": listed}))
    assert open_checkpoint(tmp_path).config.alignment_heads == used


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"decoder_attention_heads": 4}, "head size is 32"),
        ({"tie_word_embeddings": False}, "not tied"),
        ({"activation_function": "relu"}, "relu"),
        ({"decoder_ffn_dim": 256}, "fc1.weight has shape"),
        ({"max_source_positions": 500}, "embed_positions.weight has shape"),
        ({"vocab_size": 51870}, "51870 tokens"),
    ],
)
def test_other_architectures_are_refused_by_name(write, tmp_path, changes, cause):
    write(**changes)
    with pytest.raises(ModelError, match=cause):
        open_checkpoint(tmp_path)


@pytest.mark.parametrize("name", ["model.safetensors", "vocab.json", "config.json"])
def test_a_truncated_file_is_named(write, tmp_path, name):
    write()
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(ModelError, match=f"{name} is unreadable"):
        open_checkpoint(tmp_path)


def test_an_adapter_beside_whole_weights_is_not_ignored_silently(write, tmp_path, caplog):
    model = write()
    (tmp_path / "adapter_config.json").write_text("{}")
    assert_same_weights(open_checkpoint(tmp_path), model)
    assert "not applied" in caplog.text


def test_alignment_heads_that_are_not_pairs(write, tmp_path):
    write()
    (tmp_path / "generation_config.json").write_text('{"alignment_heads": [1, 2]}')
    with pytest.raises(ModelError, match=r"generation_config\.json.*not pairs"):
        open_checkpoint(tmp_path)
