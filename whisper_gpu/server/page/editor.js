// Typing in the text, moving about in it, and keeping it in step with the player.

import { $, announce, clock, setText } from "./dom.js";
import * as player from "./player.js";
import * as text from "./text.js";
import { spelling } from "./words.js";

const DOUBT = 0.5; // a word with a lower probability is marked
const LEAD_IN = 1; // seconds that are played before a doubtful word
const PATIENCE = 4000; // ms after the user scrolls or types in which the text stays where it is

const box = $("text");
const isDoubtful = ({ probability }) => probability > 0 && probability < DOUBT; // 0 is "not known"
const paragraphs = () => recording?.transcript.paragraphs ?? [];

let recording = null;
let caret = null; // its last place in the text, which outlasts a visit to the tools
let playing = null; // the place of the word that is heard
let busyAt = -Infinity;

export function show(shown) {
  if (shown !== recording) {
    [recording, caret, playing, busyAt] = [shown, null, null, -Infinity];
    text.render(null, false); // or the heights of another transcript's paragraphs would linger
    box.scrollTop = 0;
  }
  text.render(recording?.transcript, Boolean(recording?.isEditable));
  const language =
    recording?.about.choices.task === "translate"
      ? "en"
      : (recording?.about.header?.language ?? "");
  if (box.lang !== language) box.lang = language; // setting it has all the text styled again
  showPending(recording?.about.pending);
  if (playing) follow(player.time(), false);
}

/** The transcript, if it may be changed now. */
export function editable() {
  return recording?.isEditable ? recording.transcript : null;
}

export function transcript() {
  return recording?.transcript;
}

/** Where the user is in the text: at the caret, or else at the word that is heard. */
export function place() {
  caret = text.selected() ?? caret;
  const found = caret ?? (playing && { ...playing, to: playing.from });
  return paragraphs()[found?.index] ? found : { index: 0, from: 0, to: 0 };
}

/** Make the screen match the transcript at once, and put the caret at a place. */
export function goTo(target) {
  show(recording);
  hold();
  text.select((caret = target));
}

/** Keep the player from scrolling the text for a while. */
export function hold() {
  busyAt = performance.now();
}

/** `way` is "undo" or "redo". The caret goes to what has changed. */
export function travel(way) {
  const before = paragraphs();
  editable()?.[way]();
  const index = paragraphs().findIndex((paragraph, n) => !paragraph.equals(before[n]));
  if (index < 0) return;
  const { from, text: put } = difference(before[index]?.text ?? "", paragraphs()[index].text);
  goTo({ index, from: from + put.length, to: from + put.length });
}

/** Select the next doubtful word, or the one before if `step` is -1, and play up to it. */
export function nextDoubt(step) {
  const [here, n] = [place(), paragraphs().length];
  const isBeyond = (word) => (step > 0 ? word.from >= here.to : word.to <= here.from);
  for (let gone = 0; n && gone <= n; gone++) {
    const index = (here.index + step * gone + n) % n;
    const word = paragraphs()
      [index].words.filter((each) => isDoubtful(each) && (gone || isBeyond(each)))
      .at(step > 0 ? 0 : -1);
    if (!word) continue;
    // The marks around it stay when it is typed over.
    const [, before, letters] = word.word.trimStart().match(/^(\p{P}*)(.*?)\p{P}*\s*$/su);
    goTo({
      index,
      from: word.from + before.length,
      to: word.from + before.length + letters.length,
    });
    player.seek(word.start - LEAD_IN);
    return player.play();
  }
  announce("No doubtful words are left");
}

/** The one stretch in which two texts differ. In a run of like letters, it ends at the caret. */
function difference(old, now, caretOffset = 0) {
  let [from, nTail] = [0, 0];
  const mostTail = Math.min(old.length, now.length - caretOffset);
  while (nTail < mostTail && old.at(-1 - nTail) === now.at(-1 - nTail)) nTail++;
  while (from < Math.min(old.length, now.length) - nTail && old[from] === now[from]) from++;
  return { from, to: old.length - nTail, text: now.slice(from, now.length - nTail) };
}

function takeInput({ target: field, isComposing }) {
  const [index, at] = [text.indexOf(field), text.selected()];
  const paragraph = paragraphs()[index];
  // Browsers keep a line break in a field that has been emptied. Pasted ones become spaces.
  const typed = field.innerText.replace(/^\n$/, "").replace(/[\t\n\r]/g, " ");
  const change = difference(paragraph.text, typed, at?.to);
  hold();
  if (change.to > change.from || change.text)
    recording.transcript.type(paragraph.retyped([change]));
  if (
    isComposing ||
    (field.childNodes.length === 1 && field.textContent === paragraphs()[index].text)
  )
    return;
  field.textContent = paragraphs()[index].text;
  const end = change.from + change.text.length;
  goTo({ index, from: end, to: end });
}

function playFrom({ index, from }) {
  const word = paragraphs()[index].wordAt(from);
  player.seek(word?.start ?? paragraphs()[index].start);
  if (recording.sound) markPlaying(word && { ...word, index });
  player.play();
}

/** The arrows cross from one paragraph to the next, as if the text were one field. */
function placeAcross({ key, ctrlKey, metaKey, shiftKey, altKey }, { index, from, to }) {
  const start = (n) => paragraphs()[n] && { index: n, from: 0, to: 0 };
  const end = (n) =>
    paragraphs()[n] && {
      index: n,
      from: paragraphs()[n].text.length,
      to: paragraphs()[n].text.length,
    };
  if (shiftKey || altKey) return null;
  if (ctrlKey || metaKey) return { Home: start(0), End: end(paragraphs().length - 1) }[key];
  if (from !== to) return null;
  const isOnRowOf = (other) =>
    !editable() ||
    Math.abs(text.rectangleOf(other).top - text.rectangleOf({ index, from, to }).top) < 4;
  const [backward, forward] = text.fieldOf(index).matches(":dir(rtl)")
    ? ["ArrowRight", "ArrowLeft"]
    : ["ArrowLeft", "ArrowRight"];
  if ((key === backward && from === 0) || (key === "ArrowUp" && isOnRowOf(start(index))))
    return end(index - 1);
  if ((key === forward && from === end(index).to) || (key === "ArrowDown" && isOnRowOf(end(index))))
    return start(index + 1);
  return null;
}

function follow(time, mayScroll = true) {
  const index = paragraphs().findLastIndex(({ start }) => start <= time);
  const words = paragraphs()[index]?.words ?? [];
  const word = words.findLast(({ start }) => start <= time);
  // Of several words with one time, the one that was chosen stays marked.
  const isSame = (each) =>
    each.start === word?.start && each.from === playing.from && each.to === playing.to;
  if (playing?.index === index && words.some(isSame)) return;
  markPlaying(word && { ...word, index });
  if (playing && mayScroll && performance.now() - busyAt > PATIENCE) text.reveal(playing);
}

function markPlaying(word) {
  playing = word;
  text.mark("playing", (_, index) => (index === playing?.index ? [playing] : []));
}

/** Live words that are in no line yet. */
function showPending(pending) {
  const [final, provisional] = [pending?.final ?? [], pending?.provisional ?? []];
  const first = final[0] ?? provisional[0];
  $("pending").hidden = !first;
  if (first) setText($("pending").querySelector("time"), clock(first.start));
  setText($("final"), spelling(final));
  setText($("provisional"), spelling(provisional));
  if (pending && performance.now() - busyAt > PATIENCE) box.scrollTop = box.scrollHeight;
}

text.mark("doubtful", ({ words }) => words.filter(isDoubtful));
player.watchTime(follow);
box.addEventListener("input", takeInput);
box.addEventListener("compositionend", takeInput);
for (const name of ["wheel", "touchmove", "pointerdown"])
  box.addEventListener(name, hold, { passive: true });
$("position").addEventListener("input", () => (busyAt = -Infinity));

box.addEventListener("beforeinput", (event) => {
  const way = { historyUndo: "undo", historyRedo: "redo" }[event.inputType];
  // A phone's keyboard may send Enter only as input.
  const isEnter = ["insertParagraph", "insertLineBreak"].includes(event.inputType);
  if (way || isEnter) event.preventDefault();
  if (way) travel(way);
});
box.addEventListener(
  "focusin",
  ({ target }) => text.indexOf(target) !== undefined && text.setTabStop(text.indexOf(target)),
);
document.addEventListener("selectionchange", () => (caret = text.selected() ?? caret));

box.addEventListener("click", ({ target }) => {
  const [index, at] = [text.indexOf(target), text.selected()];
  if (index === undefined) return;
  if (target.matches("time")) playFrom({ index, from: 0 });
  else if (target.matches("p") && at && at.from === at.to) playFrom(at);
});

box.addEventListener("keydown", (event) => {
  const index = text.indexOf(event.target);
  if (!event.target.matches("p") || event.isComposing) return;
  const at = text.selected()?.index === index ? text.selected() : { index, from: 0, to: 0 };
  const across = placeAcross(event, at);
  if (/^(Arrow|Page|Home|End)/.test(event.key)) hold();
  if (across) goTo(across);
  else if (event.key === "Enter") {
    busyAt = -Infinity;
    playFrom(at);
  } else return;
  event.preventDefault();
});
