"""Times for a text that the caller already has. Start at recording.py.

Importing this package does not import torch, so that a bad script is refused at once.
"""
