// Renaming a speaker throughout, and giving words to another.

import { $, element } from "./dom.js";
import * as editor from "./editor.js";
import * as text from "./text.js";
import { spelling } from "./words.js";

/** For the selected words or, with only a caret, for its line. */
export function askWhoSpeaks() {
  const [transcript, place] = [editor.editable(), editor.place()];
  const paragraph = transcript?.paragraphs[place.index];
  const words = paragraph?.wordsIn(place.from, place.to);
  if (!words?.length) return;

  function move(name) {
    $("moving").close();
    if (name === paragraph.speaker) return editor.goTo(place);
    transcript.move(paragraph, words, name);
    // The caret goes to the words, wherever the paragraphs now part.
    const index = Math.max(
      0,
      transcript.paragraphs.findLastIndex(({ start }) => start <= words[0].start),
    );
    const from =
      transcript.paragraphs[index].words.find(({ start }) => start >= words[0].start)?.from ?? 0;
    editor.goTo({ index, from, to: from });
  }
  const choice = (name) =>
    element("button", { type: "button", dir: "auto", onclick: () => move(name) }, name);
  $("quote").textContent = spelling(words).trim();
  $("cast").replaceChildren(
    ...transcript.speakers.filter((name) => name !== paragraph.speaker).map(choice),
  );
  ask($("moving"), "", move);
}

function askForName(index) {
  const transcript = editor.editable();
  const { speaker } = transcript.paragraphs[index];
  ask($("renaming"), speaker, (name) => {
    $("renaming").close();
    if (name !== speaker) transcript.rename(speaker, name);
    // Two speakers may have become one.
    const last = Math.min(index, transcript.paragraphs.length - 1);
    editor.goTo({ index: last, from: 0, to: 0 });
  });
}

function ask(dialog, name, onName) {
  const input = Object.assign(dialog.querySelector("input"), { value: name });
  dialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    onName(input.value.replace(/[\s\p{Cc}]+/gu, " ").trim());
  };
  dialog.showModal();
  if (name) input.select();
}

$("text").addEventListener(
  "click",
  ({ target }) => target.matches(".speaker") && askForName(text.indexOf(target)),
);
