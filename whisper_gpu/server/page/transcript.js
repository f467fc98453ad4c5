// A transcript under edit: its lines, its speakers' names, and the history of both.
//
// An edit is {splices, names}, as paragraph.js describes. The segments as they came and the list of
// edits are all that is stored, so one keystroke writes little, and undo outlasts a reload.

import { paragraphsOf } from "./paragraph.js";
import { UNSPACED, wordsOf } from "./words.js";

const BURST = 1500; // ms; keystrokes in one line that follow closer than this are undone together
const SENTENCE_END = /\p{Sentence_Terminal}\p{P}*\s*$/u;

export class Transcript {
  lines = [];
  /** Called with an edit's number and the edit, or with no edit once it is undone. */
  onEdit = () => {};
  #names = new Map(); // from the label that lines have to the name that the user gave
  #done = []; // {edit, inverse}
  #undone = [];
  #typedAt = -Infinity;
  #paragraphs = null;

  constructor(segments = [], edits = []) {
    this.append(segments);
    this.#done = edits.map((edit) => ({ edit, inverse: this.#apply(edit) }));
  }

  append(segments) {
    for (const segment of segments.filter(({ text }) => text.trim())) {
      // Some programs strip the space that parts a segment from the one before.
      const edge = (this.lines.at(-1)?.text.at(-1) ?? "") + segment.text[0];
      const space = this.lines.length && !/\s/.test(edge) && !UNSPACED.test(edge) ? " " : "";
      const text = space + segment.text.replace(/[\t\n\r]/g, " ");
      this.lines.push({ ...segment, text, endsSentence: SENTENCE_END.test(text) });
    }
    this.#paragraphs = null;
  }

  get paragraphs() {
    return (this.#paragraphs ??= paragraphsOf(this.lines, (line) => this.#nameOf(line)));
  }

  /** The names, in the order in which they first speak. */
  get speakers() {
    return [...new Set(this.paragraphs.map(({ speaker }) => speaker))].filter(Boolean);
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** `splices` are made in turn. */
  change(splices, names = undefined) {
    this.#undone = [];
    this.#do({ splices, names });
  }

  type(splice) {
    const [[at, count, lines], last] = [splice, this.#done.at(-1)];
    const [lastAt, lastCount] = last?.edit.splices[0] ?? [];
    if (performance.now() - this.#typedAt < BURST && at === lastAt && count === 1) {
      this.#apply({ splices: [splice] });
      last.edit = { splices: [[at, lastCount, lines]] };
      this.onEdit(this.#done.length - 1, last.edit);
    } else this.change([splice]);
    this.#typedAt = performance.now();
  }

  undo() {
    if (!this.canUndo) return;
    const { edit, inverse } = this.#done.pop();
    this.#apply(inverse);
    this.#undone.push(edit);
    this.onEdit(this.#done.length);
  }

  redo() {
    if (this.canRedo) this.#do(this.#undone.pop());
  }

  /** Speakers who get the same name become one. */
  rename(old, name) {
    const labels = new Set(
      this.lines.filter((line) => this.#nameOf(line) === old).map((line) => line.speaker),
    );
    this.change([], new Map([...this.#names, ...Array.from(labels, (label) => [label, name])]));
  }

  move(paragraph, words, name) {
    const known = this.lines.find((line) => this.#nameOf(line) === name)?.speaker;
    const label = known ?? `\n${this.#done.length}`; // no name has a line break, so this is unused
    this.change([paragraph.moved(words, label)], new Map([...this.#names, [label, name]]));
  }

  /** The JSON that `convert` takes. `header` has the keys that editing leaves alone. */
  toSaved(header = {}) {
    const lines = this.lines.filter(({ text }) => text.trim());
    const segments = lines.map((line, id) => this.#segment(line, id));
    let turns = header.turns?.map((turn) => ({ ...turn, speaker: this.#nameOf(turn) }));
    for (const [n, line] of lines.entries()) {
      if (turns && line.isMoved) turns = withTurn(turns, segments[n]);
    }
    turns?.sort((one, other) => one.start - other.start);
    return {
      schema_version: 1,
      ...header,
      text: segments.map(({ text }) => text).join(""),
      segments,
      turns,
    };
  }

  #segment(line, id) {
    const { endsSentence, isMoved, ...segment } = line;
    const speaker = this.#nameOf(line) || undefined;
    Object.assign(segment, { id, speaker, text: line.text.replace(/ +/g, " ").trimEnd() });
    if (!line.words?.length) return segment;
    const words = wordsOf(line).map((word) => ({
      ...word,
      word: word.word.replace(/ +/g, " "),
      speaker,
    }));
    const isEdited = wordsOf(line) !== line.words;
    return { ...segment, words, ...(isEdited && { start: words[0].start, end: words.at(-1).end }) };
  }

  #nameOf({ speaker }) {
    return this.#names.get(speaker) ?? speaker ?? "";
  }

  #do(edit) {
    this.#done.push({ edit, inverse: this.#apply(edit) });
    this.onEdit(this.#done.length - 1, edit);
  }

  /** Returns the edit that takes it back. */
  #apply({ splices, names = this.#names }) {
    const back = splices.map(([at, count, lines]) => [
      at,
      lines.length,
      this.lines.splice(at, count, ...lines),
    ]);
    const inverse = { splices: back.reverse(), names: this.#names };
    [this.#names, this.#paragraphs, this.#typedAt] = [names, null, -Infinity];
    return inverse;
  }
}

/** The turns, with a segment's time taken from whoever had it and given to its speaker. */
function withTurn(turns, { start, end, speaker, channel }) {
  const rest = turns.flatMap((turn) => {
    if (turn.channel !== channel || turn.end <= start || turn.start >= end) return [turn];
    return [
      { ...turn, end: start },
      { ...turn, start: end },
    ].filter((part) => part.end > part.start);
  });
  return [...rest, { start, end, speaker, channel }];
}
