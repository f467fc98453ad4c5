"""A real S3 server on loopback: SeaweedFS's `weed`. Use it inside `benchmarks.offline`."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyarrow import fs

# With all of these given, the client has nothing to ask an instance's metadata for.
CLIENT: dict[str, Any] = {
    "access_key": "whisper",
    "secret_key": "for-loopback-only",
    "region": "us-east-1",
    "endpoint_override": "http://127.0.0.1:8333",
}
_SERVER = (
    "weed server -s3 -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 "
    "-master.peers=none -volume.max=32 -volume.minFreeSpace=0"  # with no peers, no election
)
_PATIENCE = 180  # seconds to start


@contextmanager
def s3_server(folder: Path, bucket: str) -> Iterator[fs.S3FileSystem]:
    """A client of a new server that keeps its data in `folder`, and has one empty bucket."""
    folder.mkdir()
    keys = {"accessKey": CLIENT["access_key"], "secretKey": CLIENT["secret_key"]}
    user = {"name": "user", "credentials": [keys], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [*_SERVER.split(), f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            client = fs.S3FileSystem(**CLIENT, allow_bucket_creation=True)
            deadline = time.monotonic() + _PATIENCE
            while not _makes_bucket(client, bucket):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"weed did not start: {(folder / 'log').read_text()}")
                time.sleep(0.5)
            yield client
        finally:
            server.kill()


def _makes_bucket(client: fs.S3FileSystem, bucket: str) -> bool:
    try:
        client.create_dir(bucket)
    except OSError:
        return False
    return True
