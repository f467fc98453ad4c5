from whisper_gpu.text.tokens import decode_pieces, find_breaks, split_words


def test_no_break_comes_before_a_french_closing_mark(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    pieces = tokenizer.pieces(tokenizer.encode(" Il dit : « C'est fini. » Puis il part ? Oui !"))
    starts = {b"".join(pieces[place:]).decode().strip()[:1] for place in find_breaks(pieces)}
    assert "P" in starts
    assert starts.isdisjoint("»?!:")


def test_a_character_in_several_pieces_is_never_divided():
    pieces = ["あ".encode(), "鬱".encode()[:1], "鬱".encode()[1:], "。".encode(), "だ".encode()]
    assert decode_pieces(pieces) == ["あ", "", "鬱", "。", "だ"]
    assert find_breaks(pieces) == {0: "punctuation", 1: "character"} | dict.fromkeys(
        (4, 5), "punctuation"
    )
    [words] = split_words([pieces], spaced=False)
    assert words == [("あ", 0, 1), ("鬱", 1, 3), ("。", 3, 4), ("だ", 4, 5)]


def test_spaced_words_start_at_a_space_or_a_mark_and_are_numbered_through_the_runs():
    runs = [[b" Dash", b"wood", b","], [b" left"]]
    assert split_words(runs, spaced=True) == [[(" Dashwood", 0, 2), (",", 2, 3)], [(" left", 3, 4)]]
