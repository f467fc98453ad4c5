from whisper_gpu.results import Segment
from whisper_gpu.transcription.breaks import break_costs
from whisper_gpu.transcription.splices import _split


def test_no_break_comes_before_a_french_closing_mark(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    text = tokenizer.encode(" Il dit : « C'est fini. » Puis il part ? Oui !")
    starts = {tokenizer.decode(text[place:]).strip()[:1] for place in break_costs(tokenizer, text)}
    assert "P" in starts
    assert starts.isdisjoint("»?!:")


def test_a_split_keeps_a_character_begun_in_the_segment_before(tiny_checkpoint):
    tokenizer, whole = tiny_checkpoint.tokenizer, "鬱蒼とした森です"
    tokens = tokenizer.encode(whole)[1:]
    assert tokenizer.to_bytes(tokens).decode(errors="ignore") != whole
    segment = Segment(start=0, end=2, text=whole, tokens=tokens)
    times = [2 * index / len(tokens) for index in range(len(tokens) + 1)]
    parts = _split(tokenizer, segment, [1.0], times)
    assert len(parts) == 2
    assert "".join(part.text for part in parts) == whole
