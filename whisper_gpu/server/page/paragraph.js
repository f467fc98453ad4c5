// Lines grouped for reading, and how a change to a paragraph's text falls on its lines.
//
// A line is one of the transcript's segments, and is never changed in place. A change is a list of
// splices, each [index, number of lines taken out, lines put in]. Offsets count in `text`.

import { spelling, wordsOf } from "./words.js";

// Seconds of pause, and of length, that end a paragraph.
const AFTER_SENTENCE = { pause: 2, length: 30 };
const IN_SENTENCE = { pause: 4, length: 90 };

/** Nothing here depends on edited text, so that typing never moves a paragraph's bounds. */
export function paragraphsOf(lines, nameOf) {
  const paragraphs = [];
  lines.forEach((line, index) => {
    const [last, before, speaker] = [paragraphs.at(-1), lines[index - 1], nameOf(line)];
    const { pause, length } = before?.endsSentence ? AFTER_SENTENCE : IN_SENTENCE;
    const goesOn =
      last?.speaker === speaker &&
      line.channel === before.channel &&
      line.start - before.end < pause &&
      line.start - last.start < length;
    if (goesOn) last.lines.push(line);
    else paragraphs.push(new Paragraph(index, line, speaker));
  });
  return paragraphs;
}

class Paragraph {
  #words;

  constructor(first, line, speaker) {
    Object.assign(this, { first, lines: [line], speaker, start: line.start });
  }

  get text() {
    return this.lines
      .map(({ text }) => text)
      .join("")
      .slice(this.#lead);
  }

  /** The first line's leading space is not shown. */
  get #lead() {
    return Number(this.lines[0].text.startsWith(" "));
  }

  /** Each line, with its offsets. */
  get #spans() {
    let to = -this.#lead;
    return this.lines.map((line) => ({ line, from: to, to: (to += line.text.length) }));
  }

  /** Each word, with the offsets of its letters and marks. */
  get words() {
    return (this.#words ??= this.#spans.flatMap(({ line, from: to }) =>
      wordsOf(line).map((word) => {
        to += word.word.length;
        return { ...word, line, from: to - word.word.trimStart().length, to };
      }),
    ));
  }

  wordAt(offset) {
    return this.words.find(({ to }) => to >= offset) ?? this.words.at(-1);
  }

  equals(other) {
    const isSame = (line, n) => line === other.lines[n];
    return (
      this.speaker === other?.speaker &&
      this.lines.length === other.lines.length &&
      this.lines.every(isSame)
    );
  }

  /** The splice for `changes`, each {from, to, text}, which are in order and do not overlap. */
  retyped(changes) {
    const spans = this.#spans;
    for (const { from, to, text } of changes.toReversed()) {
      let first = spans.findIndex((span) => span.to >= Math.min(from + 1, to));
      const last = Math.max(
        first,
        spans.findIndex((span) => span.to >= to),
      );
      const [head, tail] = [spans[first], spans[last]];
      let typed =
        head.line.text.slice(0, from - head.from) + text + tail.line.text.slice(to - tail.from);
      // A line that has lost its leading space, or all its text, runs on from the one before.
      const runsOn = !typed || (/^\s/.test(head.line.text) && !/^\s/.test(typed));
      if (first && runsOn) typed = spans[--first].line.text + typed;
      const line = merged(
        spans.slice(first, last + 1).map((span) => span.line),
        typed,
      );
      // Changes are made from the end, so the offsets that are still needed hold.
      spans.splice(first, last + 1 - first, { line, from: spans[first].from, to: tail.to });
    }
    const lines = spans.map(({ line }) => line);
    const head = lines.findIndex((line, n) => line !== this.lines[n]);
    const nTail = lines.toReversed().findIndex((line, n) => line !== this.lines.at(-1 - n));
    return [
      this.first + head,
      this.lines.length - nTail - head,
      lines.slice(head, lines.length - nTail),
    ];
  }

  /** The words that a selection touches or, for a caret, those of its line. */
  wordsIn(from, to) {
    const line = this.wordAt(from)?.line;
    return this.words.filter((word) =>
      from === to ? word.line === line : word.to > from && word.from < to,
    );
  }

  /** The splice that gives a run of `words` to another speaker, and cuts lines where it must. */
  moved(words, speaker) {
    const lines = this.lines.flatMap((line) => {
      const own = this.words.filter((word) => word.line === line);
      const [first, last] = [
        own.findIndex((word) => words.includes(word)),
        own.findLastIndex((word) => words.includes(word)),
      ];
      if (first < 0) return [line];
      const change = { speaker, isMoved: true };
      if (last - first === own.length - 1) return [{ ...line, ...change }];
      const part = (from, to) => partOf(line, wordsOf(line).slice(from, to));
      const [before, after] = [part(0, first), part(last + 1)];
      return [before, { ...part(first, last + 1), ...change }, after].filter(Boolean);
    });
    return [this.first, this.lines.length, lines];
  }
}

function merged(lines, text) {
  const [{ end, endsSentence }, isTimed] = [
    lines.at(-1),
    lines.every(({ words }) => words?.length),
  ];
  const words = isTimed ? lines.flatMap((line) => line.words) : undefined;
  return {
    ...lines[0],
    text,
    end,
    endsSentence,
    words,
    tokens: [],
    isMoved: lines.some((line) => line.isMoved),
  };
}

function partOf(line, words) {
  if (!words.length) return null;
  const times = { start: words[0].start, end: words.at(-1).end };
  return {
    ...line,
    ...times,
    text: spelling(words),
    words: line.words?.length ? words : undefined,
    tokens: [],
  };
}
