"""Subtitles: grouping words into cues, pacing those, and reading and writing their files."""
