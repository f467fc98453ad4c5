"""The numbers that decide who speaks. A similarity is the cosine between two embeddings."""

# Cutting pieces.
SPEAKS = 0.5  # the probability above which a voice speaks in a frame
PAUSE = 0.5  # seconds; another person may follow a pause this long, so a piece ends there
LONGEST_PIECE = 2.5  # seconds that one embedding stands for; it hears the middle two
RELIABLE = 1.0  # seconds of one voice alone; less gives an embedding that cannot found a speaker
LEAST_ALONE = 0.2  # seconds; with less than this, a voice is embedded with the one over it

# Clustering. Grouping is strict, since a telephone line makes all voices alike. A person then often
# has several groups, whose means are exact enough to tell which belong together.
SAME_GROUP = 0.5  # the mean similarity between the pieces of two groups that are linked
SAME_SPEAKER = 0.7  # the similarity of two groups' means, allowing for how little speech they hold
PIECE_SIMILARITY = 0.6  # that of two pieces of one person, as a rule; it sizes that allowance
LEAST_SPEECH = 3.0  # seconds; a smaller group is mostly a cough, a laugh or two voices at once
# Half an hour has more of those, so there a group must be larger or unlike every speaker.
MINOR_SHARE, MINOR_SPEECH = 0.02, 20.0  # a group under this share and these seconds is minor
UNLIKE = 0.45  # the similarity below which a minor group is a speaker all the same

# Turns and words.
# A turn goes on through a pause that no other voice fills. Whoever has the floor may pause
# longer between sentences, while two brief replies stay two turns.
TURN_PAUSE_SHARE = 0.5  # of the turn's length so far
TURN_PAUSE_LIMITS = 0.75, 1.5  # seconds; a shorter pause never ends a turn, and a longer one always
# A word's times can be off by a syllable, so a change of speaker must be borne out by this many
# seconds of speech: more inside a clause than at a mark.
CHANGE_IN_CLAUSE, CHANGE_AT_CLAUSE, CHANGE_AT_SENTENCE = 0.4, 0.15, 0.02

# Known voices.
SAME_AS_SAMPLE = 0.6  # below SAME_SPEAKER, since a sample comes from another day and microphone
LONGEST_SAMPLE = 60  # seconds of a sample that are heard
