"""A window's text to times for its segments and words. alignment.py runs the steps in order."""
