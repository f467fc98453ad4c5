"""Joining a Ray cluster, or starting one on this machine that talks to no other."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from whisper_gpu.errors import OptionError

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name it works on Linux too: Ray takes the loopback address, rather than looking
    # for the one that routes to the internet. Ray reads it when it is imported.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",  # or any user of this machine could run code through Ray's ports
}
_QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def connected(address: str, verbose: bool = False) -> Iterator[list[dict[str, float]]]:
    """Gives each machine's resources. Enter it before anything imports Ray.

    `verbose` shows Ray's own log, and the workers'.
    """
    with ExitStack() as stack:
        if address == "local":
            private = _LOCAL_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
            stack.enter_context(_environment(**private))
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="whisper-gpu-")))
        if not verbose:  # Ray Data sets off a false alarm in Ray's core with every pool of actors
            stack.enter_context(_environment(RAY_BACKEND_LOG_LEVEL="fatal"))
        import ray.data

        stack.callback(ray.shutdown, wait_for_processes=True)  # they end before their home does
        logs = {} if verbose else _QUIET
        if not verbose:
            logging.getLogger("ray.data").handlers[:] = [logging.NullHandler()]
        if address == "local":
            _start(home, logs)
        else:
            try:
                ray.init(address, **logs)
            except (ConnectionError, ValueError) as error:
                remedy = "give its head's HOST:PORT, auto on one of its machines, or local"
                raise OptionError(f"no Ray cluster at {address} ({error}): {remedy}") from error
        yield [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _start(home: Path, logs: Mapping[str, int]) -> None:
    """Ray's head asks cloud metadata services where it is, even with usage reporting off, unless
    it finds this file in its home. Workers get the real home back, for its models and keys."""
    import ray

    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    workers = {"env_vars": {"HOME": str(Path.home())}}
    with _environment(HOME=str(home), PYTHONUSERBASE=site.getuserbase()):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # or any /dev/accel* would lead to a metadata query of its own
            runtime_env=workers,
            **logs,
        )


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
