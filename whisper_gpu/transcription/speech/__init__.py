"""Audio to excerpts of speech that each fit a window. finder.py runs the stages in order."""
