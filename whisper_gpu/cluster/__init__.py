"""Whisper on Ray Data: a callable for `map_batches`, and the parts of `whisper-gpu cluster`."""

from importlib.util import find_spec

if not all(map(find_spec, ("ray", "pyarrow", "pandas", "fsspec"))):
    raise ImportError("cluster needs more packages: pip install 'whisper-gpu[cluster]'")

from whisper_gpu.cluster.transcriber import Transcriber

__all__ = ["Transcriber"]
