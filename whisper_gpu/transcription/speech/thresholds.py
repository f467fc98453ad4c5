"""The numbers that decide what is speech and where windows are cut, besides `vad_parameters`.

A level is the root mean square of the loudest 32 ms chunk in a stretch. Full scale is 1.
"""

# The detector misses much of a quiet voice, most of all over a telephone, so its input is raised.
DETECTOR_LEVEL = 0.3  # the level to which it is raised
DETECTOR_REACH = 1.0  # seconds on each side that set a chunk's gain, so short pauses stay quiet
DETECTOR_MAX_GAIN = 300.0  # a factor, which keeps digital silence from being raised without end
SURE_VOICE = 0.97  # a probability that a clear word reaches, and no sneeze, cry or engine
LEAD_IN = 8.0  # seconds before a block that settle the detector's state, so no block awaits another

# Repeated words.
FRESH_HEARING = 1.6  # seconds heard with a fresh state, too few to tire of a word in
REPEAT_LEVEL = 0.5  # times the level of the last speech, since a repeat is about as loud

# The gate.
HYSTERESIS = 0.15  # of probability; speech ends this far below `threshold`, as in Silero's code
NEAR_SPEECH = 4.0  # seconds from speech in which doubtful audio is kept, since music hides phrases
DOUBT = 0.4  # of probability; audio at most this far below `threshold` is doubtful
LEAST_DOUBT = 0.05  # a probability; below it audio is never doubtful, however low `threshold` is
BLIP = 0.25  # seconds; a shorter sound on its own is taken for a breath or a knock
CLEAR_BLIP = 0.6  # of the way from `threshold` to 1; a blip that gets this far is a short word

# Speech under music. A stretch gets a second look if its sound is loud and unbroken.
CERTAIN_VOICE = 0.9  # a probability, which music with its steady part removed seldom reaches
MASKING_SHARE = 0.15  # of the speech's level and of its own peaks; a fainter sound hides nothing
MASKING_LEVEL = 0.003  # nor does one below this level, 50 dB down
STEADY = 0.5  # seconds; what fills over half of this at one pitch is removed
OVERSUBTRACTION = 1.5  # times the steady magnitude, since that is a median and half lies above it
LEAST_GAIN = 0.05  # a factor; a floor keeps what is left from sounding like tones
CLEARED_SHARE = 0.75  # of what the model then hears; the original fills in what the voice lost
MASKED_PAUSE = 2.0  # seconds; shorter pauses lie within one passage, which is judged as a whole
MASKED_SPEECH = 3.0  # seconds of speech that a passage needs, to be transcribed
MASKED_CERTAIN = 1.5  # seconds of those that must be certain
MASKED_HINT = 0.5  # times those two; a passage with this much is skipped, but gets a warning

# A cut between windows is scored by the share of silence around it, from 0 to 1, which favours
# the long pauses that end sentences. The wider span tells long pauses apart, and the narrower one
# keeps the cut out of a short word between two pauses.
CUT_SPANS = (1.0, 2.0)  # seconds
CUT_LOUDNESS_COST = 0.2  # of score at average loudness, so that without a pause the quietest wins
CUT_DISTANCE_COST = 0.02  # of score for each second from the preferred place, to keep windows full
CUT_SPLICE_BONUS = 0.5  # of score at a splice, where a long pause was taken out
SHORTEST_WINDOW = 3.0  # seconds left after a cut, since less gives the model too little context

# Levelling.
USUAL_LEVEL = 0.25  # of speech whose peaks come near full scale
QUIET_LEVEL = 0.125  # an excerpt below this level, 6 dB down, is raised to the usual one
QUIET_PHRASE = 0.2  # times the loudest phrase: -14 dB, by which one voice's phrases seldom differ
RAISED_PHRASE = 0.5  # times the loudest phrase; a quiet one is raised to this
SHORTEST_PHRASE = 0.5  # seconds; less may be a breath or a click, and is not raised on its own
FAINTEST_LEVEL = 1e-4  # anything fainter counts as this level, which bounds the gain

# Leaks between channels that are transcribed apart.
LEAK_SOURCE = 2.0  # times the level: the source of a leak is at least 6 dB above it
LONGEST_LEAK_DELAY = 0.6  # seconds, as of the echo on a telephone line
CLEAR_PEAK = 10.0  # standard deviations of the cross-correlation; unrelated voices reach about 5
# What is left after subtracting a leak is silenced, unless it is enough to hold another voice.
REMNANT = 10.0  # times the power that is left where the subtraction works well
LARGEST_REMNANT = 0.5  # times the leak's power
