"""Sequential mode: openai-whisper's procedure, token for token."""
