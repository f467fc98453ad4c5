"""The host's side of a search: what it asks for, how it starts, and reading its result."""
