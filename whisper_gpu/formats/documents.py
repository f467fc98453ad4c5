"""Paragraphs as plain text, Markdown and Word."""

import io
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from importlib.util import find_spec

from whisper_gpu.errors import OptionError
from whisper_gpu.formats.paragraphs import Paragraph
from whisper_gpu.formats.text import fit_for_xml, one_line

# A paragraph opens with its time, so only what has a meaning inside a line needs an escape.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>&~|$#]")


def render_plain(paragraphs: Iterable[Paragraph]) -> str:
    return "\n".join(
        f"[{each.time}] {each.name + ': ' if each.name else ''}{_text(each, str)}\n"
        for each in paragraphs
    )


def render_md(paragraphs: Iterable[Paragraph], title: str) -> str:
    blocks = [f"# {_escape_md(one_line(title))}\n"] if one_line(title) else []
    for each in paragraphs:
        name = f" {_escape_md(each.name)}:" if each.name else ""
        blocks.append(f"**\\[{each.time}\\]{name}** {_text(each, _escape_md)}\n")
    return "\n".join(blocks)


def _text(paragraph: Paragraph, escape: Callable[[str], str]) -> str:
    """Transcribers write a word that they are unsure of as [word?]."""
    texts = (f"[{text}?]" if is_doubtful else text for text, is_doubtful in paragraph.pieces)
    return escape("".join(texts))


def _escape_md(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def check_docx() -> None:
    if find_spec("docx") is None:
        raise OptionError("docx needs python-docx: pip install 'whisper-gpu[docx]'")


def render_docx(paragraphs: Iterable[Paragraph], title: str) -> bytes:
    check_docx()
    import docx
    from docx.enum.text import WD_COLOR_INDEX

    document, title = docx.Document(), fit_for_xml(one_line(title))
    about = document.core_properties  # the library's template has its own author and dates
    about.title, about.author, about.comments = title[:255], "", ""
    about.created = about.modified = datetime.now(UTC)
    if title:
        document.add_heading(title)
    for each in paragraphs:
        block = document.add_paragraph()
        name = f" {each.name}:" if each.name else ""
        block.add_run(fit_for_xml(f"[{each.time}]{name} ")).bold = True
        for text, is_doubtful in each.pieces:
            run = block.add_run(fit_for_xml(text))
            if is_doubtful:
                run.font.highlight_color = WD_COLOR_INDEX.YELLOW
    document.save(file := io.BytesIO())
    return file.getvalue()
