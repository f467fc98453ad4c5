"""Cues as SubRip, WebVTT, ASS and TTML."""

import html
import re
from collections.abc import Callable, Sequence

from whisper_gpu.errors import OptionError
from whisper_gpu.formats.subtitles.cue import WORD_JOINER, Cue, Run
from whisper_gpu.formats.text import clock, fit_for_xml

# SubRip has no escapes. An invisible word joiner after these characters keeps players from
# reading what follows as a tag, a style override or the times of another cue.
_SRT_MARKUP = re.compile(r"<(?=/?[A-Za-z])|\{(?=\\)|--(?=>)")
# ASS has none either, and hides all that stands in braces. Their full-width forms show.
_ASS_TEXT = str.maketrans({"{": "\uff5b", "}": "\uff5d", "\\": "\\" + WORD_JOINER, "\n": r"\N"})
_ASS_LAST_TIME = 35_999_990  # milliseconds; it has one digit for the hours
_TTML_STYLES = {
    "b": 'tts:fontWeight="bold"',
    "i": 'tts:fontStyle="italic"',
    "u": 'tts:textDecoration="underline"',
    "s": 'tts:textDecoration="lineThrough"',
}
_TTML = """\
<?xml version="1.0" encoding="UTF-8"?>
<tt xmlns="http://www.w3.org/ns/ttml" xmlns:tts="http://www.w3.org/ns/ttml#styling" \
xml:lang="{language}">
  <head>
    <layout>
      <region xml:id="bottom" tts:origin="10% 10%" tts:extent="80% 80%" \
tts:displayAlign="after" tts:textAlign="center"/>
    </layout>
  </head>
  <body region="bottom">
    <div>
{paragraphs}    </div>
  </body>
</tt>
"""


def render_srt(cues: Sequence[Cue]) -> str:
    return "".join(
        f"{number}\n{srt_times(cue)}\n{_marked_up(_with_label(cue), _escape_srt)}\n\n"
        for number, cue in enumerate(cues, start=1)
    )


def srt_times(cue: Cue) -> str:
    return f"{clock(cue.start, ',', True)} --> {clock(cue.end, ',', True)}"


def render_vtt(cues: Sequence[Cue]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{clock(cue.start)} --> {clock(cue.end)}\n"
        f"{vtt_voice(cue)}{_marked_up(cue.runs, _escape_vtt)}\n\n"
        for cue in cues
    )


def render_ass(cues: Sequence[Cue]) -> str:
    import pysubs2

    check_ass_times(cues)
    file = pysubs2.SSAFile()
    # Sizes are in the units of this picture, which players scale to the video's.
    file.info |= {"PlayResX": "1920", "PlayResY": "1080"}
    file.styles["Default"] = pysubs2.SSAStyle(fontsize=64, outline=3, shadow=0, marginv=54)
    for cue in cues:
        text = _marked_up(_with_label(cue), escape_ass, "{{\\{0}1}}{1}{{\\{0}0}}".format)
        file.append(pysubs2.SSAEvent(cue.start, cue.end, text, name=ass_name(cue)))
    return file.to_string("ass", header_notice="")


def ass_name(cue: Cue) -> str:
    return cue.speaker.replace(",", ";")  # commas part the fields


def check_ass_times(cues: Sequence[Cue]) -> None:
    if any(cue.end > _ASS_LAST_TIME for cue in cues):
        raise OptionError("ass cannot hold times from 10 hours on: choose srt, vtt or ttml")


def render_ttml(cues: Sequence[Cue], language: str | None) -> str:
    """pysubs2's TTML lacks xml:lang and xml:id, and its indentation puts spaces between spans."""

    def span(style: str, text: str) -> str:
        return f"<span {_TTML_STYLES[style]}>{text}</span>"

    paragraphs = "".join(
        f'      <p begin="{clock(cue.start, ".", True)}" end="{clock(cue.end, ".", True)}">'
        f"{_marked_up(_with_label(cue), _escape_ttml, span)}</p>\n"
        for cue in cues
    )
    return _TTML.format(language=html.escape(fit_for_xml(language or "")), paragraphs=paragraphs)


def _with_label(cue: Cue) -> list[Run]:
    return [Run(cue.label), *cue.runs]


def vtt_voice(cue: Cue) -> str:
    """WebVTT has a tag for the speaker, which may stay open to the end of its cue."""
    return f"<v {_escape_vtt(cue.speaker)}>" if cue.speaker else cue.label


def _marked_up(
    runs: Sequence[Run],
    escape: Callable[[str], str],
    styled: Callable[[str, str], str] = "<{0}>{1}</{0}>".format,
) -> str:
    texts = []
    for run in runs:
        text = escape(run.text)
        for style in run.styles:
            text = styled(style, text)
        texts.append(text)
    return "".join(texts)


def _escape_srt(text: str) -> str:
    return _SRT_MARKUP.sub(lambda match: match[0] + WORD_JOINER, text)


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def escape_ass(text: str) -> str:
    return text.translate(_ASS_TEXT)


def _escape_ttml(text: str) -> str:
    return "<br/>".join(html.escape(fit_for_xml(line), quote=False) for line in text.split("\n"))
