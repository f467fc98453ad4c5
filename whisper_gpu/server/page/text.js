// The paragraphs on the screen, and the marks on their words.
//
// A paragraph is a single text node, and marks are painted over it as highlights. Typing therefore
// never rebuilds an element under the caret. Paragraphs stand in groups, and only those in view
// are laid out and marked. A place is {index, from, to}: a paragraph's number, and offsets in it.

import { $, clock, element, fromTemplate, setText } from "./dom.js";

const N_COLOURS = 6; // that style.css has for speakers
const GROUP = 20; // paragraphs; the browser checks every group's place for every frame

const box = $("text");
const rows = [];
const indices = new WeakMap();
const inView = new Set(); // of groups
const markers = new Map(); // from a highlight's name to what gives a paragraph's spans
let shown = [];
let shownWith = ""; // what else the rows depend on
let tabStop = null;

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries)
      inView[isIntersecting && target.isConnected ? "add" : "delete"](target);
    paint();
  },
  { root: box, rootMargin: "300px" },
);

export function render(transcript, isEditable) {
  const [before, speakers] = [shown, transcript?.speakers];
  shown = transcript?.paragraphs ?? [];
  while (rows.length > shown.length) removeRow();
  const isAllNew = shownWith !== JSON.stringify([isEditable, speakers]);
  shownWith = JSON.stringify([isEditable, speakers]);
  box.classList.toggle(
    "with-speakers",
    shown.some(({ speaker, lines }) => speaker || lines[0].channel !== undefined),
  );
  shown.forEach((paragraph, index) => {
    if (!isAllNew && paragraph.equals(before[index])) return;
    fill(rows[index] ?? newRow(index), paragraph, speakers.indexOf(paragraph.speaker), isEditable);
  });
  if (shown.length && !tabStop?.isConnected) setTabStop(0);
  paint();
}

function newRow(index) {
  if (index % GROUP === 0) observer.observe($("paragraphs").appendChild(element("div", {})));
  const row = $("paragraphs").lastChild.appendChild(fromTemplate("paragraph"));
  indices.set(row, index);
  rows.push(row);
  return row;
}

function removeRow() {
  const group = $("paragraphs").lastChild;
  rows.pop().remove();
  if (group.firstChild) return;
  observer.unobserve(group);
  inView.delete(group);
  group.remove();
}

function fill(row, { text, start, speaker, lines: [{ channel }] }, speakerNumber, isEditable) {
  const [[name, time], field] = [row.firstElementChild.children, row.lastElementChild];
  const label = speaker || (channel === undefined ? "" : `Channel ${channel}`);
  setText(field, text);
  setText(time, clock(start));
  setText(name, label);
  Object.assign(name, {
    hidden: !label,
    disabled: !speaker || !isEditable,
    ariaLabel: `Rename ${label}`,
  });
  name.dataset.colour = speakerNumber % N_COLOURS;
  field.contentEditable = isEditable && "plaintext-only";
  Object.assign(field, {
    ariaLabel: `${label || "Text"} at ${clock(start)}`,
    ariaReadOnly: !isEditable,
  });
}

/** Tab stops at one paragraph, and not at each of thousands. */
export function setTabStop(index) {
  for (const stop of tabStop?.querySelectorAll("[tabindex]") ?? []) stop.tabIndex = -1;
  tabStop = rows[index];
  for (const stop of tabStop.querySelectorAll("[tabindex]")) stop.tabIndex = 0;
}

export function fieldOf(index) {
  return rows[index]?.lastElementChild;
}

/** The number of the paragraph that a node is in, if any. */
export function indexOf(node) {
  return indices.get((node?.closest ? node : node?.parentElement)?.closest(".paragraph"));
}

/** The place of the selection or caret, if it is in one paragraph's text. */
export function selected() {
  if (!getSelection().rangeCount) return null;
  const { startContainer, startOffset, endContainer, endOffset } = getSelection().getRangeAt(0);
  const index = indexOf(startContainer);
  const field = fieldOf(index);
  if (!field?.contains(startContainer) || !field.contains(endContainer)) return null;
  function offset(node, within) {
    const range = new Range();
    range.setStart(field, 0);
    range.setEnd(node, within);
    return range.toString().length;
  }
  return { index, from: offset(startContainer, startOffset), to: offset(endContainer, endOffset) };
}

export function select(place) {
  fieldOf(place.index).focus({ preventScroll: true });
  const { startContainer, startOffset, endContainer, endOffset } = bounds(place);
  getSelection().setBaseAndExtent(startContainer, startOffset, endContainer, endOffset);
  reveal(place);
}

/** Where a place is on the screen. */
export function rectangleOf(place) {
  const [range, { startContainer, startOffset, endContainer, endOffset }] = [
    new Range(),
    bounds(place),
  ];
  range.setStart(startContainer, startOffset);
  range.setEnd(endContainer, endOffset);
  return range.getClientRects()[0] ?? fieldOf(place.index).getBoundingClientRect();
}

/** Scroll the text, and not the page, so that a place is in view. */
export function reveal(place) {
  const [{ top, bottom }, frame] = [rectangleOf(place), box.getBoundingClientRect()];
  if (top < frame.top || bottom > frame.bottom - (bottom - top))
    box.scrollTop += top - frame.top - frame.height / 3;
}

function bounds({ index, from, to }) {
  // While a character is being composed, the browser may have split the text node.
  const node = fieldOf(index).firstChild ?? fieldOf(index);
  const [startOffset, endOffset] = [from, to].map((offset) => Math.min(offset, node.length ?? 0));
  return { startContainer: node, startOffset, endContainer: node, endOffset };
}

/** Keep the highlight `name` on each {from, to} that `spansOf(paragraph, index)` gives. */
export function mark(name, spansOf) {
  markers.set(name, spansOf);
  paint([name]);
}

function paint(names = markers.keys()) {
  const visible = [...inView].flatMap((group) =>
    Array.from(group.children, (row) => indices.get(row)),
  );
  for (const name of names) {
    const rangesOf = (index) =>
      markers
        .get(name)(shown[index], index)
        .map((span) => new StaticRange(bounds({ ...span, index })));
    CSS.highlights.set(name, new Highlight(...visible.flatMap(rangesOf)));
  }
}
