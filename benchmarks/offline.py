"""Run a command where it can reach nothing but its own loopback, as Ray and the S3 server must.

    python -m benchmarks.offline COMMAND...

The command gets new network and process namespaces, so all that it starts ends with it, and a
temporary home. Models must be in the cache already.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

_UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1  # from linux/sockios.h and linux/if.h
_REQUEST = struct.Struct("16sH22x")  # struct ifreq
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray takes the loopback address without searching
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def _unshare() -> list[str]:
    return [*_UNSHARE, *(["--map-root-user"] if os.geteuid() else [])]


def why_not() -> str | None:
    """Why no namespace can be made here, if none can."""
    if not shutil.which("unshare"):
        return "there is no unshare program to make a network namespace with"
    trial = subprocess.run(offline(["true"]), capture_output=True, text=True)
    return f"no network namespace can be made: {trial.stderr.strip()}" if trial.returncode else None


def offline(command: list[str]) -> list[str]:
    """The command line that runs `command` in the namespaces."""
    return [*_unshare(), sys.executable, "-P", __file__, *command]


def _keep_loopback_only() -> None:
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            reply = fcntl.ioctl(handle, _GET_FLAGS, _REQUEST.pack(name.encode(), 0))
            flags = _REQUEST.unpack(reply)[1]
            if name == "lo":
                fcntl.ioctl(handle, _SET_FLAGS, _REQUEST.pack(b"lo", flags | _UP))
            elif flags & _UP:
                sys.exit(f"the interface {name} is up, so this is no namespace of our own")


def _run_inside(command: list[str]) -> int:
    _keep_loopback_only()
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        places = {"HOME": home, "RAY_TMPDIR": home, "XDG_CACHE_HOME": str(cache)}
        places["TRITON_HOME"] = os.environ.get("TRITON_HOME", str(Path.home()))
        child = os.posix_spawnp(command[0], command, os.environ | _ENVIRONMENT | places)
        while (ended := os.wait())[0] != child:  # the first process also collects all orphans
            pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    if __spec__ is None:  # started by its path, as `offline` does
        sys.exit(_run_inside(sys.argv[1:]))
    os.execvp("unshare", offline(sys.argv[1:]))
