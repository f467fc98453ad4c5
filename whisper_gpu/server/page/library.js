// The list of recordings, with a card for each: choosing one, trying it again, removing it.

import { $, announce, fromTemplate, setText } from "./dom.js";
import { complete } from "./jobs.js";
import { Recording } from "./recording.js";
import { server } from "./server.js";
import * as storage from "./storage.js";
import * as workspace from "./workspace.js";

const cards = new Map(); // from each recording to its element
let current = null;

export function recordings() {
  return [...cards.keys()];
}

/** Put recordings at the top of the list, in their order. */
export function add(added) {
  for (const recording of added) cards.set(recording, newCard(recording));
  $("recordings").prepend(...added.map((recording) => cards.get(recording)));
  added.forEach(showCard);
}

/** Start new recordings, and bring the first into view. */
export function begin(added, start = complete) {
  add(added);
  added.forEach((recording) => start(recording));
  open(added[0]);
  cards.get(added[0]).scrollIntoView({ block: "nearest" });
  $("workspace").scrollIntoView({ block: "nearest" });
  // Ask the browser not to clear the work when the disk fills.
  navigator.storage?.persist().catch(() => {});
}

export function open(recording) {
  current = recording;
  if (recording) storage.write("page", "open", 0, recording.about.id);
  recordings().forEach(showCard);
  return workspace.show(recording);
}

/** Corrections are never written over: the new attempt then gets a card of its own. */
export async function retry(recording) {
  await recording.load();
  const { about, files, transcript } = recording;
  if (!about.header && transcript.canUndo && files.source) {
    begin([Recording.create(about, files)]);
    const notes = ["this is the part that you corrected before you tried again"];
    recording.update({ header: { language: null, duration: transcript.lines.at(-1).end, notes } });
  }
  complete(recording);
}

export function erase(recording) {
  recording.erase();
  cards.get(recording).remove();
  cards.delete(recording);
  if (recording === current) open(null);
}

function remove(recording) {
  recording.stop();
  recording.update({ isRemoved: true });
  announce(`Removed ${recording.about.name}`);
  if (recording !== current) return;
  const shown = recordings().filter(({ about }) => !about.isRemoved);
  open(shown.at(0) ?? null);
}

function restore(recording) {
  recording.update({ isRemoved: false });
  if (recording.about.needsWork && !recording.about.problem) complete(recording);
  open(recording);
}

function newCard(recording) {
  const card = fromTemplate("card");
  const { name } = recording.about;
  card.ariaLabel = card.querySelector(".name").textContent = card.title = name;

  /** The second click of a double click would land on whatever took the button's place. */
  function onClick(button, label, action, next) {
    if (label) card.querySelector(button).ariaLabel = `${label} ${name}`;
    card.querySelector(button).onclick = ({ detail }) => {
      if (detail > 1) return;
      action(recording);
      showCard(recording);
      (card.isConnected ? card.querySelector(next) : $("choose")).focus({ preventScroll: true });
    };
  }
  onClick(".remove", "Remove", remove, ".restore");
  onClick(".restore", "Undo removing", restore, ".name");
  onClick(".erase", "Delete now:", erase);
  onClick(".retry", "Try again:", retry, ".name");
  // Just after a removal, undo means the removal, and not a correction in another transcript.
  card.querySelector(".restore").onkeydown = (event) => {
    if (workspace.actionOf(event) !== "undo") return;
    event.preventDefault();
    event.target.click();
  };
  card.querySelector(".name").onclick = async () => {
    await open(recording);
    $("workspace").scrollIntoView({ block: "nearest" });
    $("title").focus({ preventScroll: true });
  };
  recording.addEventListener("change", () => showCard(recording));
  return card;
}

function showCard(recording) {
  if (!cards.has(recording)) return;
  const [card, { activity, about }] = [cards.get(recording), recording];
  const part = (selector) => card.querySelector(selector);
  card.classList.toggle("removed", Boolean(about.isRemoved));
  card.classList.toggle("failed", Boolean(about.problem));
  part(".name").ariaCurrent = recording === current ? "true" : null;
  part(".name").disabled = part(".remove").hidden = Boolean(about.isRemoved);
  part(".status").hidden = Boolean(about.isRemoved);
  part(".undoing").hidden = !about.isRemoved;
  part(".retry").hidden = about.isRemoved || !recording.canRetry;
  setText(part(".status"), recording.status);
  part("progress").hidden = !activity;
  const share = activity?.level ?? activity?.share;
  if (Number.isFinite(share)) part("progress").value = share;
  else part("progress").removeAttribute("value");
}

// The names of languages come from the server.
server.addEventListener("change", () => recordings().forEach(showCard));
$("retry").onclick = () => {
  retry(current);
  $("title").focus();
};
