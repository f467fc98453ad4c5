"""The numbers that trade the delay of live captions against their accuracy."""

# When words are committed. The model revises a word less, the more audio it has heard after it.
AGREED_DELAY = 0.9  # seconds of audio after a word on which two decodings in a row agree
LONGEST_DELAY = 2.5  # seconds of audio after a word on which they differ, which bounds the delay
PAUSE = 0.9  # seconds without speech that commit every word, since no more context is coming
UNDECIDED = 0.3  # seconds of the newest audio that are kept, since they may turn out to be speech

# When the pending audio is instead transcribed afresh, as a recording would be.
UNEXPLAINED_SPEECH = 0.8  # seconds without text that reject a decoding; the next one is due anyway
PATIENCE = 4.0  # seconds of speech whose decodings were rejected; more audio often cures less
MOST_PENDING = 12.0  # seconds; any more would not fit a window together with the context
BACKLOG = 1.0  # seconds that wait behind a full window; provisional text would then be stale
HELD_BACK = 0.5  # seconds of the newest audio that wait even then, since they may hold half a word

# The committed speech that stays in the buffer as context.
MOST_CONTEXT = 16.0  # seconds, which leaves the rest of a window for pending audio
MOST_CONTEXT_TOKENS = 112  # tokens, which leaves room for a full prompt and as many tokens again
MARK_BONUS = 0.25  # seconds of pause that a mark is worth at a cut; a sentence's end counts twice

# The language is detected again at each update until there is enough evidence.
SURE_LANGUAGE = 0.9  # a probability
EVIDENCE_WHEN_SURE = 2.0  # seconds of speech that settle a language with that probability
EVIDENCE = 8.0  # seconds of speech that settle any language, since no word is committed before
