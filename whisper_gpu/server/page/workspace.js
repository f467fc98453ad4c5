// The open recording: its heading, its remarks, its tools and their keys.

import { $, clock, element, sentence, setMessage, setText } from "./dom.js";
import { offerDownloads } from "./downloads.js";
import * as editor from "./editor.js";
import { complete } from "./jobs.js";
import * as player from "./player.js";
import * as search from "./search.js";
import { server } from "./server.js";
import { askWhoSpeaks } from "./speakers.js";

const LENGTH_SLACK = 2; // seconds by which audio may differ from its transcript's length
const POSITION_LAG = 5; // seconds that are played before the player's place is stored again

let recording = null;
let wanted = null; // the same, once it has been read from storage

export async function show(chosen) {
  wanted = chosen;
  await chosen?.load();
  if (wanted !== chosen) return;
  keepPosition();
  recording?.removeEventListener("change", refresh);
  recording = chosen;
  recording?.addEventListener("change", refresh);
  refresh();
}

function refresh() {
  $("workspace").hidden = !recording;
  $("welcome").hidden = Boolean(recording);
  document.title = recording ? `${recording.about.name} · whisper-gpu` : "whisper-gpu";
  player.load(recording?.sound, recording?.about.position);
  editor.show(recording);
  if (!recording) return;

  const { about, activity, transcript, isEditable } = recording;
  setText($("title"), about.name);
  setText($("status"), recording.status);
  $("status").ariaBusy = Boolean(activity); // or a screen reader would read out every step
  setMessage($("failure"), about.problem);
  showRemarks();
  const hasText = transcript.lines.length > 0;
  $("retry").hidden = !recording.canRetry;
  $("stop").hidden = activity?.level === undefined;
  const lacksSound = !recording.sound || lengthRemark();
  $("add-audio").hidden = !(lacksSound && about.header && !about.rate && !activity);
  $("download").disabled = !hasText && !about.header && !(about.rate && recording.sound);
  $("tools").hidden = !hasText;
  $("undo").ariaDisabled = !isEditable || !transcript.canUndo;
  $("redo").ariaDisabled = !isEditable || !transcript.canRedo;
  $("who").disabled = !isEditable;
  search.refresh();
}

function lengthRemark() {
  const [heard, written] = [player.duration(), recording.about.header?.duration];
  if (!recording.about.isSoundAdded || !(Math.abs(heard - written) > LENGTH_SLACK)) return null;
  return `the audio lasts ${clock(heard)} and the transcript ${clock(written)}: check that they belong together`;
}

function showRemarks() {
  const { warnings = [], notes = [] } = recording.about.header ?? {};
  const remarks = [player.problem(), lengthRemark(), ...warnings, ...notes]
    .filter(Boolean)
    .map(sentence);
  $("remarks").hidden = !remarks.length;
  if ($("remarks").textContent === remarks.join("")) return;
  $("remarks").replaceChildren(...remarks.map((remark) => element("li", {}, remark)));
}

function keepPosition() {
  if (recording?.sound && player.duration()) recording.update({ position: player.time() });
}

const ACTIONS = {
  play: player.toggle,
  back: player.stepBack,
  doubt: () => editor.nextDoubt(1),
  doubtBefore: () => editor.nextDoubt(-1),
  undo: () => editor.travel("undo"),
  redo: () => editor.travel("redo"),
  find: search.open,
  who: askWhoSpeaks,
  download: () => offerDownloads(recording),
  help: () => $("keys").showModal(),
};
// None of these types a character, so all of them work in the middle of a correction.
const KEYS = {
  escape: "play",
  f2: "back",
  f4: "who",
  f8: "doubt",
  "shift+f8": "doubtBefore",
  "ctrl+f": "find",
  "ctrl+z": "undo",
  "ctrl+shift+z": "redo",
  "ctrl+y": "redo",
  "ctrl+s": "download",
};

for (const [name, action] of Object.entries(ACTIONS))
  $(name)?.addEventListener("click", () => action());

/** The name of the action that a key stands for, if any. */
export function actionOf(event) {
  if (event.isComposing || event.altKey) return undefined;
  // With a keyboard of another script, Ctrl goes by the key's place.
  const key = /^[ -~]+$/.test(event.key) ? event.key : event.code?.replace("Key", "");
  const held = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + (event.shiftKey ? "shift+" : "");
  return KEYS[held + key?.toLowerCase()];
}

addEventListener("keydown", (event) => {
  if (!recording || event.defaultPrevented) return;
  const name = actionOf(event);
  const hasOwnUndo =
    ["undo", "redo"].includes(name) && event.target.matches("input:not([type=range]), textarea");
  if (!name || hasOwnUndo || document.querySelector("dialog[open], #elsewhere:not([hidden])"))
    return;
  event.preventDefault();
  ACTIONS[name]();
});

$("add-audio").onclick = () => $("audio-file").click();
$("audio-file").onchange = ({ target }) => {
  recording.setFile("source", target.files[0]);
  recording.setFile("sound", null);
  recording.update({ isSoundAdded: true, position: 0 });
  target.value = "";
  complete(recording);
};

for (const name of ["pause", "seeking"]) player.audio.addEventListener(name, keepPosition);
player.audio.addEventListener("timeupdate", () => {
  if (player.time() - (recording?.about.position ?? 0) > POSITION_LAG) keepPosition();
});
for (const name of ["loadedmetadata", "error"]) player.audio.addEventListener(name, refresh);
server.addEventListener("change", refresh);
