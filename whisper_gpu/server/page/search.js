// Find and replace.

import { $, announce, setText } from "./dom.js";
import * as editor from "./editor.js";
import * as text from "./text.js";
import { LETTER } from "./words.js";

let found = []; // places, in order
let current = -1;
let searched = {}; // the paragraphs and the pattern that gave them

export function open() {
  const { index, from, to } = editor.place();
  const selection = editor.transcript().paragraphs[index]?.text.slice(from, to);
  if (selection && $("search").hidden) $("sought").value = selection;
  setOpen(true);
  $("sought").select();
  $("sought").focus();
}

function close() {
  const place = found[current] ?? editor.place();
  setOpen(false);
  if (editor.transcript().lines.length) editor.goTo(place);
}

function setOpen(isOpen) {
  $("search").hidden = !isOpen;
  $("find").ariaExpanded = isOpen;
  refresh();
}

function pattern() {
  const sought = $("sought").value;
  if ($("search").hidden || !sought) return null;
  const literal = sought.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const edge = `(?:(?<!${LETTER})|(?!${LETTER}))`; // anywhere but between two letters
  return new RegExp(
    $("whole").checked ? edge + literal + edge : literal,
    $("case").checked ? "gu" : "giu",
  );
}

/** Search again if the text or the question has changed. */
export function refresh() {
  const [paragraphs, sought] = [editor.transcript().paragraphs, pattern()];
  if (paragraphs !== searched.paragraphs || String(sought) !== String(searched.sought)) {
    const here = found[current] ?? editor.place();
    searched = { paragraphs, sought };
    const spansIn = ({ text }) =>
      Array.from(sought ? text.matchAll(sought) : [], (match) => ({
        from: match.index,
        to: match.index + match[0].length,
      }));
    found = sought
      ? paragraphs.flatMap((paragraph, index) =>
          spansIn(paragraph).map((span) => ({ ...span, index })),
        )
      : [];
    current = firstFrom(here);
    text.mark("found", spansIn);
  }
  text.mark("chosen", (_, index) => (index === found[current]?.index ? [found[current]] : []));
  setText(
    $("count"),
    found.length ? `${current + 1} of ${found.length}` : sought ? "Not found" : "",
  );
  $("replace").ariaDisabled = $("replace-all").ariaDisabled = !found.length || !editor.editable();
}

/** The number of the first match at or after a place, going round at the end. */
function firstFrom({ index, from }) {
  return Math.max(
    0,
    found.findIndex(
      (match) => match.index > index || (match.index === index && match.from >= from),
    ),
  );
}

function choose(number) {
  if (!found.length) return;
  current = (number + found.length) % found.length;
  refresh();
  editor.hold();
  text.reveal(found[current]);
}

function replace(matches) {
  const transcript = editor.editable();
  if (!transcript || !matches.length) return;
  const replacement = $("replacement").value;
  const byParagraph = Map.groupBy(
    matches.map((match) => ({ ...match, text: replacement })),
    ({ index }) => index,
  );
  // From the end, so that lines which are joined do not move those still to be changed.
  transcript.change(
    Array.from(byParagraph, ([index, changes]) =>
      transcript.paragraphs[index].retyped(changes),
    ).reverse(),
  );
  text.render(transcript, true);
  refresh();
  choose(firstFrom({ index: matches[0].index, from: matches[0].from + replacement.length }));
  announce(`Replaced ${matches.length}`);
}

for (const id of ["sought", "case", "whole"]) {
  $(id).oninput = () => {
    refresh();
    choose(current);
  };
}
$("previous").onclick = () => choose(current - 1);
$("next").onclick = () => choose(current + 1);
$("replace").onclick = () => replace(found.slice(current, current + 1));
$("replace-all").onclick = () => replace(found);
$("close-search").onclick = close;
$("search").onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") close();
  else if (event.key === "Enter" && event.target === $("sought"))
    choose(current + (event.shiftKey ? -1 : 1));
  else if (event.key === "Enter" && event.target === $("replacement")) $("replace").click();
  else return;
  event.preventDefault();
};
