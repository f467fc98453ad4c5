"""OpenAI's audio API, live captions and a page, over one model. docs/server.md describes them.

`settings` and `address` need neither torch nor the `[server]` extra, so flags are checked first.
"""
