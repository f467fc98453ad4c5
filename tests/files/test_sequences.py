"""Random sequences of what users do, against two promises.

No byte that a user wrote is lost, and after a run no output claims the wrong recording. Every
recording, and so every transcript, is a different text of one length and one date.
"""

import os
import random
import shutil
from pathlib import Path

import pytest

from tests.cli.stand_in import StandIn, put, texts
from tests.cluster import without_ray
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main

NAMES = ["a", "b", "c"]
ENDINGS = ["txt", "srt", "json"]


class Killed(BaseException):
    pass


class World:
    def __init__(self, seed, monkeypatch):
        self.chance, self.monkeypatch = random.Random(seed), monkeypatch
        self.models = StandIn(), without_ray.install(monkeypatch)
        monkeypatch.setattr(model_flags, "load", lambda *_, **__: self.models[0])
        monkeypatch.setattr("whisper_gpu.files.folder._DRAFT_LIFE", 0)
        self.users = {}  # by name in `out`, the bytes that the user left there
        self.held = set()  # the names in `out`, each with every recording whose text it has held
        self.count = 0
        for name in NAMES:
            self.replace(name)
        self.transcribe()

    def fresh(self, kind):
        self.count += 1
        return f"{kind}{self.count:04}"

    def replace(self, name=None):
        put({f"in/{name or self.chance.choice(NAMES)}.wav": self.fresh("speech")})

    def edit(self):
        """Correct an output, or a spare one. A correction may keep its size and its date."""
        if paths := sorted(Path("out").glob("[!.]*.*")):
            path = self.chance.choice(paths)
            before, old = path.stat(), path.read_bytes()
            mark = self.fresh("fix").encode()
            self.own(path, self.chance.choice([old + mark, old[: -len(mark)] + mark]))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def take_notes(self):
        name = self.chance.choice(NAMES) + self.chance.choice(["", ".whisper-gpu"])
        self.own(Path("out", f"{name}.{self.chance.choice(ENDINGS)}"), self.fresh("note").encode())

    def own(self, path, data):
        path.write_bytes(data)
        self.users[path.name] = data

    def delete(self):
        if paths := sorted(Path("out").glob("[!.]*.*")):
            path = self.chance.choice(paths)
            path.unlink()
            self.users.pop(path.name, None)

    def rename(self):
        """Swap two recordings' names."""
        one, other = (Path("in", f"{name}.wav") for name in self.chance.sample(NAMES, 2))
        one.rename("aside")
        other.rename(one)
        Path("aside").rename(other)

    def copy_everything(self):
        for folder in ("in", "out"):
            copy = self.chance.choice([shutil.copy, shutil.copy2])
            shutil.copytree(folder, "copy", copy_function=copy)
            shutil.rmtree(folder)
            os.rename("copy", folder)

    def command(self):
        names = self.chance.sample(NAMES, self.chance.randint(1, len(NAMES)))
        endings = self.chance.sample(ENDINGS, self.chance.randint(1, len(ENDINGS)))
        start = self.chance.choice([[], ["--skip_existing"], ["--skip_existing"], ["cluster"]])
        inputs = [f"in/{name}.wav" for name in names]
        return names, endings, [*start, *inputs, "-o", "out", "-f", ",".join(endings)]

    def transcribe(self):
        names, endings, words = self.command()
        if not Path("out").exists():
            names, endings, words = NAMES, ENDINGS, ["in", "-o", "out", "-f", ",".join(ENDINGS)]
        assert main(words) == 0
        for name in names:
            for ending in endings:
                self.check_outputs(name, ending)

        heard = [len(model.heard) for model in self.models]
        assert main([*words, *([] if "cluster" in words else ["--skip_existing"])]) == 0
        assert [len(model.heard) for model in self.models] == heard, "done twice"

    def kill(self):
        """From some change to the disk on, none takes effect, as after SIGKILL."""
        left = self.chance.randrange(12)

        def mortal(change):
            def maybe(*paths):
                nonlocal left
                if (left := left - 1) < 0:
                    raise Killed
                change(*paths)

            return maybe

        with self.monkeypatch.context() as patch:
            patch.setattr(os, "replace", mortal(os.replace))
            patch.setattr(os, "remove", mortal(os.remove))
            try:
                assert main(self.command()[2]) == 0
            except Killed:
                assert left < 0

    def check_outputs(self, name, ending):
        said = Path("in", f"{name}.wav").read_text()
        files = {n: t for n, t in texts().items() if n.startswith(name) and n.endswith(ending)}
        ours = [text for n, text in files.items() if n not in self.users]
        assert all(said in text for text in ours), "an output claims the wrong recording"
        # With none of ours, the user has since changed the one that this recording gave.
        assert len(ours) == 1 or (not ours and any((n, said) in self.held for n in files))

    def check_users_files(self):
        assert {name: Path("out", name).read_bytes() for name in self.users} == self.users

    def note_what_is_held(self):
        for name, text in texts().items():
            if name not in self.users and "speech" in text:
                self.held.add((name, text[text.index("speech") :][:10]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 12))))
def test_nothing_is_lost_and_nothing_lies(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = World(seed, monkeypatch)
    steps = [world.transcribe, world.kill] * 3 + [world.edit, world.replace] * 2
    steps += [world.take_notes, world.delete, world.rename, world.copy_everything]
    for _ in range(40):
        world.note_what_is_held()
        world.chance.choice(steps)()
        world.check_users_files()
