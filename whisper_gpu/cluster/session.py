"""Joining a Ray cluster, or starting one on this machine that talks to no other."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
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
_PATIENCE = 10  # seconds for a head to answer


@contextmanager
def connected(address: str, verbose: bool = False) -> Iterator[list[dict[str, float]]]:
    """Gives each machine's resources. Enter it before anything imports Ray.

    `verbose` shows Ray's own log, and the workers'.
    """
    with ExitStack() as stack:
        if not verbose:  # Ray Data sets off a false alarm in Ray's core with every pool of actors
            stack.enter_context(_environment(RAY_BACKEND_LOG_LEVEL="fatal"))
        if address == "local":
            _start(stack, verbose)
        else:
            _join(stack, address, verbose)
        import ray

        yield [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _start(stack: ExitStack, verbose: bool) -> None:
    # Ray's head asks cloud metadata services where it is, even with usage reporting off, unless it
    # finds this file in its home. Workers get the real home back, for its models and keys.
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="whisper-gpu-"))
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    workers = {"env_vars": {"HOME": str(Path.home())}}
    stack.enter_context(_environment(**_LOCAL_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32)))
    with _environment(HOME=home, PYTHONUSERBASE=site.getuserbase()):
        _init(
            stack,
            "local",
            verbose,
            include_dashboard=False,
            resources={"TPU": 0},  # or any /dev/accel* would lead to a metadata query of its own
            runtime_env=workers,
        )


def _join(stack: ExitStack, address: str, verbose: bool) -> None:
    host, _, port = address.rpartition(":")
    try:
        if host:  # Ray would go on trying a wrong address for minutes
            socket.create_connection((host.strip("[]"), int(port)), _PATIENCE).close()
        _init(stack, address, verbose)
    except (OSError, ValueError) as error:
        remedy = "give its head's HOST:PORT, auto on one of its machines, or local"
        raise OptionError(f"cannot join Ray at {address} ({error}): {remedy}") from error


def _init(stack: ExitStack, address: str, verbose: bool, **settings: object) -> None:
    import ray.data

    if not verbose:
        logging.getLogger("ray.data").handlers[:] = [logging.NullHandler()]
        settings |= {"logging_level": logging.CRITICAL, "log_to_driver": False}
    stack.callback(ray.shutdown, wait_for_processes=True)  # they end before their home does
    ray.init(address, **settings)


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
