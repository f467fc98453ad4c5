"""The whisper-gpu command."""
