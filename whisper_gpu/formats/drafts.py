"""Writing a file so that it appears complete or not at all."""

import os
import stat
from contextlib import suppress

DRAFTS = ".whisper-gpu-*.part"  # what a process leaves if it is killed while it writes


def draft_name() -> str:
    return DRAFTS.replace("*", os.urandom(6).hex())


def write_by_draft(path: str, data: bytes, like: str | None = None) -> None:
    """Write a draft and rename it to `path`. A link there is replaced, and not followed.

    The file gets the mode and the owner of the file `like`, by default the one that it replaces.
    """
    draft = os.path.join(os.path.dirname(path), draft_name())
    model = os.stat(like or path) if os.path.isfile(like or path) else None
    first_mode = 0o600 if model else 0o666  # private text is never readable, even as a draft
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            file.write(data)
        if model:
            _copy_permissions(model, draft)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.remove(draft)
        raise


def _copy_permissions(model: os.stat_result, path: str) -> None:
    """As far as is allowed: only root gives files away, and a FAT disk has no modes."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, model.st_gid)
            os.chown(path, model.st_uid, -1)
    with suppress(OSError):
        os.chmod(path, stat.S_IMODE(model.st_mode))
