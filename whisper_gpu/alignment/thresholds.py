"""The numbers that match a script with speech. Lengths are in Latin letters, without spaces."""

# Heard words are fitted to the bursts of speech between the voice detector's pauses.
SHORTEST_PAUSE = 0.12  # seconds; a shorter gap may be a consonant
OVERHANG = 0.4  # seconds; a word with less than this beyond a pause does not reach across it
STRETCH = 0.5  # seconds by which a word may grow to a pause; more may be a word that was missed
ONE_WORD = 0.6  # seconds; a burst up to this long may be a single word
SQUEEZED = 0.08  # seconds; no word is said in less

# Anchors are stretches that the script and the heard text share letter for letter.
SEED = 12  # letters; about three words, which seldom agree by chance
FIRM_ANCHOR = 24  # letters; a shorter anchor needs a neighbour that is in line with it
IN_LINE = 30  # letters by which the texts between two such anchors may differ in length
NEARBY = 400  # letters, or half a minute; a seed that comes again within this is no anchor
PAIRS_A_SEED = 8  # on average; only the rarest seeds are used in text that repeats itself more

# Between anchors, a letter that agrees scores 1, and one that is changed, added or lost costs 1.
# A skip passes over any amount of both texts. It also pays for each place where it cuts them.
SKIP = 4
CUT_IN_PHRASE = 2  # between two words of the script; a cut between its phrases is free
CUT_IN_SPEECH = 3  # between two heard words; a cut at a pause or after a sentence is free
CUT_IN_WORD = 6
PAUSE = 0.25  # seconds
SLIP = 16  # letters; texts this short between anchors hold no skip, if they are about as long
REACH = 1500  # letters from an anchor within which a match is looked for

# Words that nothing matched are aligned by force, to find whether and when they were said.
FRAGMENT = 15  # letters; so little of a phrase that was heard is taken to be spoken with it
LABELS_HEARD = 0.25  # of the times that a name heads a line; it can match a word by chance
CONTEXT = 2  # matched words on each side, which hold the alignment in place
FASTEST_SPEECH = 30  # letters a second; text that would need more was not spoken
SLACK = 0.3  # seconds that the neighbours' times may have taken from the words between them
LIKELY = -4.0  # the mean log-probability of a token, above which a phrase counts as spoken

LEAST_UNSCRIPTED = 12  # letters; less speech without text is a slip or a filler, and no remark
LEAST_SHARE = 0.25  # of the script or of the speech; if less matches, they do not belong together
SHORTEST_WORD = 0.02  # seconds, which is one frame of the encoder

# Subtitles move as a whole, by a rate and by an offset that changes at each cut.
RATES = (0.75, 1.34)  # between the common frame rates, 23.976 to 30
NEIGHBOURS = 5  # cues whose median offset counts, so that a mistimed word is no cut
CUT = 0.4  # seconds; a change of that offset by this much is a cut
TOLERANCE = 0.5  # seconds by which a moved cue may miss its own words
CHAINED = 0.25  # seconds; a gap up to this was the subtitler's choice, and is kept exactly
