"""The numbers that place segments and words in time."""

# Segments, from aligned text and the pauses that the voice detector found.
SHORTEST_PAUSE = 0.15  # seconds; a shorter gap may lie inside a word
LONG_PAUSE = 1.0  # seconds; it ends a segment even inside a sentence, so no segment spans a lull
LONGEST_SEGMENT = 10.0  # seconds; a longer sentence is divided, to keep segments readable
MARK_BONUS = 0.5  # seconds of pause that punctuation is worth, in choosing where to divide it
OFF_CENTRE_COST = 2.0  # seconds of pause for each whole length from its middle, so parts are even
DETECTOR_LAG = 0.1  # seconds by which the voice detector is late at the start of speech
SHORT_WORD = 0.2  # seconds that a word keeps, whatever the detector says, since it can miss words
LEAST_SPEECH_AT_SPLICE = 0.1  # seconds on each side; with less, the segment's times are only loose

# A pause or a splice goes to the nearest break in the text. The alignment puts a break at either
# edge of a pause, so several can be about as near, and these seconds are added to each distance.
BREAK_COSTS = {"punctuation": 0.0, "space": 0.3, "character": 0.6}
WORDLESS_COST = 0.3  # seconds for each stretch of speech that is left without any word
# The detector is late at both edges of a pause, and large models give the whole pause to the word
# after it. So the true break often lies a little before a pause, and hardly ever after it.
LATE_BREAK = 3.0  # times its distance, for a break that lies after the pause

# A word is trimmed to what slow speech needs, or it would keep the hesitation before it.
SLOWEST_BYTE = 0.1  # seconds for each byte of its text
WORD_ALLOWANCE = 0.3  # seconds on top of that

SPOKEN_SHARE = 0.25  # of its time; a segment with more detected speech is no hallucination

# The rest are openai-whisper's. Sequential mode matches its results only with these values.
LONGEST_TYPICAL_WORD = 0.7  # seconds; a cap on the window's median word, to which others are cut
SEGMENT_TOLERANCE = 0.5  # seconds that a word may stick out of its segment and still be trusted
# With `hallucination_silence_threshold`, a segment is anomalous if its first words score too much.
WORDS_JUDGED = 8  # words
ANOMALY_SCORE = 3  # points, or one for each word if there are fewer
IMPROBABLE_WORD = 0.15  # a probability; a word below it scores one point
HURRIED_WORD = 0.133  # seconds; a shorter word scores by how much it falls short
HURRY_WEIGHT = 15  # points for each such second
DRAWN_OUT_WORD = 2.0  # seconds; a longer word scores a point for each further second
WINDOW_EDGE = 2.0  # seconds; this near an edge, what lies beyond is unknown and counts as silence
