"""What segments, words and subtitles need to know about writing. Nothing here knows of audio."""
