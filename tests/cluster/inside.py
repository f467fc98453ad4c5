"""What the tests do inside the namespaces. Each function's result is saved as JSON."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil


def command_with_a_worker_killed(*flags):
    from benchmarks.cluster import kill_a_worker, read_results

    del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # the command must see to this itself
    driver = subprocess.Popen([sys.executable, "-m", "whisper_gpu_cli", "cluster", *flags])
    while not read_results(Path("out")):
        assert driver.poll() is None
        time.sleep(0.2)
    family = psutil.Process(driver.pid).children()
    [head] = [p for p in family if "--modules-to-load=UsageStatsHead" in p.cmdline()]
    environment = head.environ()
    seen = {
        "head's home is its own": environment["HOME"] != os.environ["HOME"],
        "head's home": os.listdir(environment["HOME"]),
        "searches for its address": environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"],
    }
    kill_a_worker(driver)
    return seen | {"status": driver.wait(), "home is left": os.path.exists(environment["HOME"])}


class Fragile:
    """A worker that one file kills."""

    def __init__(self, *arguments):
        pass

    def __call__(self, batch):
        from whisper_gpu.cluster import rows

        paths = [path for path, *_ in json.loads(batch["recordings"][0].as_py())]
        if "poison" in paths:
            os._exit(1)
        return rows.as_table({"path": path, "text": os.environ["HOME"]} for path in paths)


def pipeline_then_poison(clip):
    from whisper_gpu.cluster import Transcriber, job, session
    from whisper_gpu.files import Recording

    with session.connected("local"):
        import ray.data

        items = [{"id": 0, "audio": Path(clip).read_bytes()}, {"id": 1, "audio": b"not audio"}]
        pipeline = ray.data.from_items(items, override_num_blocks=1).map_batches(
            Transcriber,
            fn_constructor_kwargs={"model": "tiny", "column": "audio", "word_timestamps": True},
            compute=ray.data.ActorPoolStrategy(size=1),
            batch_size=2,
        )
        own = pipeline.drop_columns(["audio"]).take_all()

        job.Worker, job._RETRIES = Fragile, 0
        recordings = [Recording(path) for path in ("a", "poison", "b", "c")]
        tables = job.transcribe_all(recordings, job.Pool(1, "cpu", 1, 2, 2), None)
        rows = [row for table in tables for row in table.to_pylist()]
    return {"pipeline": own, "poison": rows, "home": os.environ["HOME"]}


def s3():
    import pyarrow as pa
    import pyarrow.parquet as pq
    import pytest
    from pyarrow import fs

    from benchmarks import seaweed
    from tests.cluster import without_ray

    model = without_ray.install(pytest.MonkeyPatch())
    Path("keys.json").write_text(json.dumps({"s3": seaweed.CLIENT}))
    with seaweed.s3_server(Path("server").absolute(), "bucket") as client:
        with client.open_output_stream("bucket/in/x y/50% é.wav") as file:
            file.write(b"one")
        paths = ["s3://bucket/in/x y/50% é.wav", "s3://bucket/gone.wav"]
        pq.write_table(pa.table({"path": paths}), "bucket/all.parquet", filesystem=client)
        runs = [
            ("s3://bucket/in/", "-o", "s3://bucket/files", "-f", "txt"),
            ("s3://bucket/all.parquet", "-o", "s3://bucket/rows", "-f", "parquet"),
        ]
        statuses = [without_ray.cluster(*run, "--storage_options", "keys.json") for run in runs * 2]
        for path, data in (("in/x y/50% é.wav", b"three"), ("files/x y/50% é.txt", b"corrected")):
            with client.open_output_stream(f"bucket/{path}") as file:
                file.write(data)
        statuses += [without_ray.cluster(*run, "--storage_options", "keys.json") for run in runs]
        files = client.get_file_info(fs.FileSelector("bucket/files", recursive=True))
        rows = pq.read_table("bucket/rows", filesystem=client).to_pylist()
        return {
            "statuses": statuses,
            "heard": model.heard,
            "files": {
                file.path: client.open_input_stream(file.path).read().decode()
                for file in files
                if file.is_file and "/.whisper-gpu/" not in file.path
            },
            "rows": sorted([row["path"], row["error"] or row["text"]] for row in rows),
        }


if __name__ == "__main__":
    Path("report.json").write_text(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
