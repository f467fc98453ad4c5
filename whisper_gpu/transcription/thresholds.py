"""The numbers that decide where the language changes. Each stage has its own such file."""

# Dividing a window into utterances, each with a language.
UTTERANCE_PAUSE = 0.25  # seconds; the language may change only at a pause, never inside a word
SHORTEST_UTTERANCE = 1.5  # seconds of speech, since detection is unreliable on less
FULL_EVIDENCE = 4.0  # seconds of speech; a detection on less is given less weight
SWITCH_COST = 2.5  # nats for a change of language, so that one doubtful utterance makes none

# Noticing another language in a recording whose one language was detected. A window's detection
# leans heavily on its start, so a little probability may mean a long passage.
TRACE = 0.01  # of probability for another language, which puts a window in doubt
ABOVE_USUAL = 10.0  # times what it always gets in this recording, as Urdu does in Hindi
LEAST_SPEECH = 3.0  # seconds; an accent or a foreign name can sway the detection of less
SURE = 0.9  # a probability at which a stretch is written in the other language
RULED_OUT = 0.1  # a probability for the recording's language; a stretch with less gets a warning
ONE_PASSAGE = 10.0  # seconds; stretches this close are reported as one
