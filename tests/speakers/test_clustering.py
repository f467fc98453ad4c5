"""Clustering, turns and words, on made-up embeddings and times."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks.speaker_scores import time_errors, word_errors
from whisper_gpu import Segment, Word
from whisper_gpu.speakers import clustering
from whisper_gpu.speakers.chunks import CHUNK, FRAME_SECONDS, Chunker, Piece, cut_pieces
from whisper_gpu.speakers.clustering import assign, find_voices
from whisper_gpu.speakers.extraction import Speech
from whisper_gpu.speakers.segmentation import FRAME
from whisper_gpu.speakers.turns import Stretch, join_pieces
from whisper_gpu.speakers.words import voices_of_words
from whisper_gpu.voices import MOST_SPEAKERS


def speech_of(people, shared=0.0):
    """A piece of 2 s for each entry. `shared` is the weight of what all voices have in common."""
    random = np.random.default_rng(0)
    voices = random.standard_normal((max(people) + 1, 192)) + shared * random.standard_normal(192)
    vectors = voices[people] + 0.7 * random.standard_normal((len(people), 192))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pieces = [Piece(120 * n, 120 * (n + 1), 119) for n in range(len(people))]
    return Speech(pieces, vectors.astype(np.float32))


def pairs(people, speech, *counts):
    """Who was given which voice. It is right if there are as many pairs as people and voices."""
    voices = find_voices([speech], *counts)
    return len(voices), len(set(zip(people, assign(speech, 0, voices), strict=True)))


def test_ten_hours_keep_a_label_for_each_person_in_little_memory():
    people = np.random.default_rng(1).integers(12, size=18_000)
    people[[5, 6, 7, -2, -1]] = 12  # one who speaks only at the start and at the end
    speech = speech_of(people)
    tracemalloc.start()
    found, peak = pairs(people, speech), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (13, 13)
    assert peak < 50e6  # all the distances at once would take 1300 MB


def test_laughter_does_not_add_up_to_a_speaker_but_a_guest_is_one():
    laughter, guest = np.zeros((2, 5000), int)
    laughter[::200] = guest[:25] = 1  # 50 s of a like voice, spread over three hours or in one go
    assert len(find_voices([speech_of(laughter, shared=1.1)])) == 1
    assert pairs(guest, speech_of(guest, shared=1.1)) == (2, 2)


def test_a_count_divides_like_voices():
    people = [0, 1] * 20
    speech = speech_of(people, shared=1.8)
    assert pairs(people, speech) == (1, 2)
    assert pairs(people, speech, 2) == pairs(people, speech, 2, 2) == (2, 2)


def test_a_limit_gives_up_the_one_who_speaks_least():
    people = [0, 1] * 20 + [2] * 3
    speech = speech_of(people)
    assert pairs(people, speech) == (3, 3)
    assert set(assign(speech, 0, find_voices([speech], 1, 2))[:2]) == {0, 1}


@pytest.mark.parametrize(("n_pieces", "least", "count"), [(1, 1, 1), (1, 3, 1), (9, 5, 5)])
def test_a_count_is_met_as_far_as_there_are_pieces(n_pieces, least, count):
    assert len(find_voices([speech_of([0] * n_pieces)], least, least)) == count


def test_a_count_far_too_high_does_not_compare_every_pair_of_pieces(monkeypatch):
    monkeypatch.setattr(clustering, "_at_most", join := Mock(wraps=clustering._at_most))
    assert len(find_voices([speech_of([0] * 400)], 90, 90)) == 90
    assert len(join.call_args.args[0]) <= MOST_SPEAKERS


def test_channels_never_share_a_voice():
    speech = speech_of([0] * 5)
    voices = find_voices([speech, Speech([], speech.embeddings[:0]), speech], 1, 1)
    assert [voice.channel for voice in voices] == [0, 2]


@pytest.mark.parametrize("sizes", [[1], [500_000, 0], [100_000, 7, 300_000, 50_000]])
def test_every_frame_is_in_one_piece_whatever_the_blocks(sizes):
    samples, chunker, frames = np.arange(1, sum(sizes) + 1, dtype=np.float32), Chunker(), []
    for n, block in enumerate(np.split(samples, np.cumsum(sizes)[:-1]), start=1):
        for chunk in chunker.add(block, is_last=n == len(sizes)):
            assert len(chunk.samples) == CHUNK
            for piece, heard in cut_pieces(chunk, np.tile([1.0, 0, 0], (589, 1))):
                frames += range(piece.first, piece.stop)
                middle = (piece.first + piece.stop) // 2 * FRAME
                assert middle >= len(samples) or samples[middle] in heard
    assert frames == list(range(len(frames))) and len(frames) * FRAME >= len(samples)


def test_a_turn_spans_a_short_pause_unless_someone_answers_in_it():
    pieces = [Piece(0, 60, 60), Piece(80, 120, 40), Piece(125, 140, 15), Piece(145, 200, 55)]
    turns = join_pieces(pieces, [0, 0, 1, 0])
    in_frames = [(round(a / FRAME_SECONDS), round(b / FRAME_SECONDS), v) for a, b, v in turns]
    assert in_frames == [(0, 120, 0), (125, 140, 1), (145, 200, 0)]


@pytest.mark.parametrize(("spoken", "pause", "count"), [(0.5, 1.2, 2), (5, 1.2, 1), (60, 2, 2)])
def test_whoever_has_the_floor_may_pause_for_longer(spoken, pause, count):
    stop, first = round(spoken / FRAME_SECONDS), round((spoken + pause) / FRAME_SECONDS)
    assert len(join_pieces([Piece(0, stop, 0), Piece(first, first + 60, 0)], [0, 0])) == count


@pytest.mark.parametrize(
    ("text", "turns", "voices"),
    [
        ("Is it? Yes. Good.", [(0, 0.6, 7), (0.6, 0.9, 3), (0.9, 2, 7)], [7, 7, 3, 7]),
        ("So it goes on", [(0, 0.6, 7), (0.6, 0.9, 3), (0.9, 2, 7)], [7, 7, 7, 7]),
        ("Is it? It is.", [(0, 0.8, 7), (0.8, 2, 3)], [7, 7, 3, 3]),
        ("Nobody was heard here", [(5, 6, 7), (9, 10, 3)], [7, 7, 7, 7]),
    ],
)
def test_a_change_of_speaker_keeps_to_the_sentences(text, turns, voices):
    words = [Word(f" {word}", 0.3 * n, 0.3 * (n + 1), 1) for n, word in enumerate(text.split())]
    segment = Segment(start=0, end=1.2, text=text, words=words)
    assert voices_of_words([segment], [Stretch(*turn) for turn in turns]) == [voices]


def test_the_benchmarks_scores():
    reference, found = [(0, 10, "a"), (8, 20, "b")], [(0, 12, "x"), (12, 22, "y")]
    assert time_errors(reference, found) == pytest.approx((1.5, 1.75, 1.75, 20))
    said = [("so", "a"), ("it", "a"), ("is", "a"), ("yes", "b"), ("sir", "b")]
    assert word_errors(said, [("so", "x"), ("it", "x"), ("was", "y"), ("yes", "y")]) == (1, 4)
