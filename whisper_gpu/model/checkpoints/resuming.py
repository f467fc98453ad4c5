"""A download of weights that goes on where an earlier one broke off.

The hub's client throws an unfinished file away. This one is kept, and ends as the blob that the
client would have written, so that the client has only to link it into the snapshot.
"""

import hashlib
import re
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import WeakFileLock, build_hf_headers  # type: ignore[attr-defined]


def download_blob(repository: str, name: str, entry: Path) -> None:
    """`entry` is the repository's folder in the cache."""
    address = hf_hub_url(repository, name)
    about = get_hf_file_metadata(address)
    # The tag of a file in Git LFS is its SHA-256. Any other file is small.
    if not (about.etag and about.size and re.fullmatch("[0-9a-f]{64}", about.etag)):
        return
    blob = entry / "blobs" / about.etag
    part, lock = blob.with_suffix(".part"), entry.parent / ".locks" / entry.name / blob.name
    for path in (blob, lock):
        path.parent.mkdir(parents=True, exist_ok=True)
    with WeakFileLock(f"{lock}.lock"):  # the client's own, so that two programs take turns
        if blob.exists() or (entry / "snapshots" / str(about.commit_hash) / name).exists():
            return
        with part.open("a+b") as file:
            if (n_earlier := file.tell()) < about.size:
                http_get(
                    address,
                    file,
                    resume_size=n_earlier,
                    headers=build_hf_headers(),
                    expected_size=about.size,
                    displayed_filename=name,
                )
            file.seek(0)
            # A power cut may have left other bytes than those that were written.
            is_damaged = n_earlier and hashlib.file_digest(file, "sha256").hexdigest() != about.etag
        if is_damaged:
            part.unlink()
            raise OSError(f"{name} arrived with the wrong hash")
        part.replace(blob)
