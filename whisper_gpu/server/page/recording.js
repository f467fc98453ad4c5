// One recording: its files, its transcript and the work on it. Every change is stored at once.

import { clock } from "./dom.js";
import { wav } from "./microphone.js";
import { server } from "./server.js";
import * as storage from "./storage.js";
import { Transcript } from "./transcript.js";
import { spelling } from "./words.js";

// The user's audio, the copy of it that is played, and a transcript's JSON that is to be opened.
const FILES = ["source", "sound", "saved"];

let lastId = 0;

/** Sends a "change" event whenever there is something new to show. */
export class Recording extends EventTarget {
  /**
   * id, name, choices
   * header      the transcript's JSON without its text, once that is whole
   * rate        in Hz, if the microphone is the source
   * pending     live words that are in no line yet: {final, provisional}
   * needsWork   some of the text or the sound has yet to come
   * problem     why the work has stopped
   * position    seconds at which the player was left
   * isRemoved
   */
  about;
  files = {};
  transcript = new Transcript();
  /** While there is work: {text, share, level, isStalled}. */
  activity = null;
  #loading = null;
  #work = null;
  #nBatches = 0; // of stored lines
  #nBlocks = 0;
  #isChanged = false;

  constructor(about) {
    super();
    this.about = about;
  }

  static create({ name, choices, rate }, files = {}) {
    lastId = Math.max(lastId + 1, Date.now());
    const recording = new Recording({ id: lastId, name, choices, rate });
    recording.#loading = Promise.resolve();
    recording.#adopt(new Transcript());
    recording.update({ needsWork: true });
    for (const [kind, file] of Object.entries(files)) recording.setFile(kind, file);
    return recording;
  }

  /** The text and the files are read only when they are needed. */
  load() {
    return (this.#loading ??= this.#read());
  }

  async #read() {
    const { id, rate } = this.about;
    const kinds = ["lines", "edit", "file", "block"];
    const [batches, edits, files, blocks] = await Promise.all(
      kinds.map((kind) => storage.read(kind, id)),
    );
    this.files = Object.fromEntries(files);
    // The page was closed while it recorded.
    if (blocks.length) this.files.source = wav(blocks, rate);
    this.#nBatches = batches.length;
    this.#adopt(new Transcript(batches.flat(), edits));
  }

  #adopt(transcript) {
    this.transcript = transcript;
    transcript.onEdit = (number, edit) => {
      if (edit) storage.write("edit", this.about.id, number, edit);
      else storage.erase("edit", this.about.id, number);
      this.#changed();
    };
    this.#changed();
  }

  #changed() {
    if (this.#isChanged) return;
    this.#isChanged = true;
    queueMicrotask(() => {
      this.#isChanged = false;
      this.dispatchEvent(new Event("change"));
    });
  }

  /** What the player plays. The page's own WAV needs no copy. */
  get sound() {
    return this.about.rate ? this.files.source : this.files.sound;
  }

  /** Text that is still arriving would write over corrections. */
  get isEditable() {
    return !this.activity || Boolean(this.about.header);
  }

  get canRetry() {
    return this.activity
      ? Boolean(this.activity.isStalled)
      : Boolean(this.about.problem && this.about.needsWork);
  }

  get status() {
    const { header, problem, choices, isEmpty } = this.about;
    if (this.activity)
      return this.activity.text + (this.activity.isStalled ? " · no news from the server" : "");
    if (problem) return "Failed";
    if (!header) return "Waiting";
    const language = server.model?.languages[header.language] ?? header.language;
    const spoken = choices.task === "translate" && language ? `${language}, in English` : language;
    return [clock(header.duration), isEmpty ? "No speech found" : spoken]
      .filter(Boolean)
      .join(" · ");
  }

  update(changes) {
    this.about = { ...this.about, ...changes };
    storage.write("about", this.about.id, 0, this.about);
    this.#changed();
  }

  setFile(kind, file) {
    const [{ id }, number] = [this.about, FILES.indexOf(kind)];
    this.files[kind] = file;
    if (file) storage.write("file", id, number, [kind, file]);
    else storage.erase("file", id, number, number);
    if (kind === "source" && this.about.rate) storage.erase("block", id);
    this.#changed();
  }

  /** A stretch of the microphone's PCM, which stands in for the source until that is whole. */
  addBlock(block) {
    storage.write("block", this.about.id, this.#nBlocks++, block);
  }

  addSegments(segments) {
    if (!segments.length) return;
    storage.write("lines", this.about.id, this.#nBatches++, segments);
    this.transcript.append(segments);
    this.#changed();
  }

  setSegments(segments) {
    for (const kind of ["lines", "edit"]) storage.erase(kind, this.about.id);
    this.#nBatches = 0;
    this.#adopt(new Transcript());
    this.addSegments(segments);
  }

  /** Captions that were cut off keep their last words, as a line. */
  keepPending() {
    const words = Object.values(this.about.pending ?? {}).flat();
    if (words.length)
      this.addSegments([
        { start: words[0].start, end: words.at(-1).end, text: spelling(words), words },
      ]);
    this.update({ pending: null });
  }

  /** Take a whole transcript's JSON. */
  finish({ text, segments, speakers, overlaps, ...header }) {
    this.setSegments(segments);
    this.update({ header, pending: null, isEmpty: !text.trim() });
  }

  report(activity) {
    this.activity = activity;
    this.#changed();
  }

  /** Run `task`, which is given a signal, in place of any work so far. Its error is shown. */
  async work(task) {
    this.stop();
    const { signal } = (this.#work = new AbortController());
    this.update({ problem: null, needsWork: true });
    this.report({ text: "Waiting" });
    const [{ reason: error }] = await Promise.allSettled([this.load().then(() => task(signal))]);
    if (signal.aborted) return;
    this.update({ problem: error?.message, needsWork: Boolean(error) });
    this.stop();
  }

  stop() {
    this.#work?.abort();
    this.report(null);
  }

  erase() {
    this.stop();
    storage.eraseAll(this.about.id);
  }
}
