"""The numbers that judge an attempt, besides the options' own three thresholds."""

CLEAR_SPEECH = 2.0  # seconds of detected speech, which overrule the model when it expects none

# People repeat themselves too, so a loop must be both long and frequent.
LOOP_TOKENS = 32  # tokens that the repeats fill
LOOP_REPEATS = 4  # times that the phrase comes

# Text without timestamps has skipped speech if a run of its tokens lasts much longer than slow
# speech would. So does a hesitation or a breath, and each false alarm costs a decoding or more.
SLOW_SPEECH = 1.5  # times the window's mean seconds for a byte of text
UNEXPLAINED_SPEECH = 3.0  # seconds of speech beyond that
SWALLOWED_SPEECH = 0.5  # seconds at the start, where the model skips what its prompt has said
LEAST_GAIN = 5  # bytes of text, or about a word; a retry that adds fewer has only reworded

# Text with timestamps has skipped the speech that lies outside all of its segments.
UNCOVERED_SPEECH = 1.0  # seconds let pass, since timestamps are loose and a retry may double words
UNCOVERED_END = 0.15  # seconds let pass after the last segment, if the model said that more follows
UNCOVERED_AUDIO = 1.0  # seconds of any audio let pass there, when `vad_filter` is off
# The model may also stretch a segment over a sentence that it skipped.
SLOWEST_TOKEN_RATE = 2.5  # tokens a second; read English has about four, and other languages more
UNEXPLAINED_IN_SEGMENT = 2.0  # seconds of speech beyond what its tokens take at that rate

# Text for a sound that the voice detector is not sure of.
INVENTED_WORDS = 3  # different words; more are taken to have been heard
GUESSED_TOKEN = 0.2  # a probability; a first token below it is a guess
CLEAR_LANGUAGE = 0.8  # a probability, which most lone words reach for some language, and few cries

# Steering.
STEERED_SPEECH = 8.0  # seconds of speech that a window needs, to get the opening prompt
BARE_RUN = 35  # words without a mark, which few clauses reach
BARE_TEXT = 6  # words, if the text has no mark at all
SAME_WORDS = 0.85  # the share of the words that a punctuated attempt and a bare one have in common

# Words on both sides of a seam between windows.
SEAM_PAUSE = 0.3  # seconds; across a longer pause they were said twice
MOST_DOUBLED = 4  # words

# Retries.
LONGEST_TAIL = 5.0  # seconds; so little is misheard in a window of its own, so it stays in this one
SHORTEST_TO_HALVE = 4.0  # seconds; the halves of less would have too little context
MOST_PASSES = 8  # windows over any one moment; a dense script fills the token limit in 5 s
