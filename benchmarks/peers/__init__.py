"""Other Whisper engines, built on the same weights. Each module imports its own library."""
