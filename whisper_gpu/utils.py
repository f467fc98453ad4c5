"""What openai-whisper's programs import from `whisper.utils`."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from whisper_gpu import formats
from whisper_gpu.arguments import choice
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript

Result = Mapping[str, Any]  # a transcript, or a dict in its shape


@dataclass(frozen=True)
class Writer:
    """The options are those of `Transcript.save`, and None leaves one at its default."""

    extensions: tuple[str, ...]
    output_dir: str | os.PathLike[str]

    def __call__(
        self,
        result: Result,
        audio_path: str | os.PathLike[str],
        options: Mapping[str, Any] | None = None,
        **more: Any,
    ) -> None:
        """Write a file that is named after the recording, in place of any that is there."""
        for extension in self.extensions:
            path = Path(self.output_dir, f"{Path(audio_path).stem}.{extension}")
            if extension == "json" and not _is_whole(result):
                path.write_text(_as_json(result), encoding="utf-8")
            else:
                _as_transcript(result).save(path, **_layout(options, more))

    def write_result(
        self, result: Result, file: TextIO, options: Mapping[str, Any] | None = None, **more: Any
    ) -> None:
        layout = formats.Layout.parse(**_layout(options, more))
        texts = formats.render(_as_transcript(result), self.extensions, layout)
        file.writelines(_as_json(result) if name == "json" else texts[name] for name in texts)


def get_writer(output_format: str, output_dir: str | os.PathLike[str]) -> Writer:
    choice(*formats.EVERY_FORMAT, "all").check("output_format", output_format)
    return Writer(formats.FORMATS if output_format == "all" else (output_format,), output_dir)


def format_timestamp(
    seconds: float, always_include_hours: bool = False, decimal_marker: str = "."
) -> str:
    if seconds < 0:
        raise ValueError(f"a time cannot be negative, as {seconds} is")
    whole_seconds, thousandths = divmod(round(1000 * seconds), 1000)
    hours, rest = divmod(whole_seconds, 3600)
    clock = f"{hours:02}:" if hours or always_include_hours else ""
    return f"{clock}{rest // 60:02}:{rest % 60:02}{decimal_marker}{thousandths:03}"


def _is_whole(result: Result) -> bool:
    """A program may have put dicts of its own among the segments."""
    return isinstance(result, Transcript) and all(isinstance(s, Segment) for s in result.segments)


def _as_transcript(result: Any) -> Transcript:
    return result if _is_whole(result) else Transcript.from_dict(result)


def _as_json(result: Result) -> str:
    """With all of a program's own keys, which `Transcript.from_dict` would leave out."""
    return json.dumps(result, ensure_ascii=False) + "\n"


def _layout(options: Mapping[str, Any] | None, more: Mapping[str, Any]) -> dict[str, Any]:
    given = {**(options or {}), **more}
    return {name: value for name, value in given.items() if value is not None}
