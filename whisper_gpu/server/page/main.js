// Starts the page: brings back the stored work, and connects the ways to begin a recording.

import { currentChoices, forgetChoices, restoreChoices } from "./choices.js";
import { $, setMessage } from "./dom.js";
import { takeFiles } from "./intake.js";
import { complete } from "./jobs.js";
import * as library from "./library.js";
import { record } from "./live.js";
import { Microphone } from "./microphone.js";
import { audio } from "./player.js";
import { Recording } from "./recording.js";
import { connect } from "./server.js";
import * as storage from "./storage.js";
import { claim } from "./tabs.js";

const report = (error) => setMessage($("problem"), error?.message);
const isBusy = () => storage.hasUnsaved() || library.recordings().some(({ activity }) => activity);

async function restore(claimed) {
  const [abouts, [choices], [openId]] = await Promise.all([
    storage.read("about"),
    storage.read("page", "choices"),
    storage.read("page", "open"),
  ]);
  restoreChoices(choices);
  const [removed, kept] = [true, false].map((wanted) =>
    abouts.filter(({ isRemoved = false }) => isRemoved === wanted),
  );
  const recordings = kept.reverse().map((about) => new Recording(about));
  library.add(recordings);
  if (recordings.length)
    library.open(recordings.find(({ about }) => about.id === openId) ?? recordings[0]);

  await claimed; // or this might be work that another tab is still doing
  for (const { id } of removed) storage.eraseAll(id);
  for (const recording of recordings) {
    const { needsWork, problem, rate, isRemoved } = recording.about;
    if (!needsWork || problem || isRemoved || recording.activity) continue;
    if (!rate) complete(recording);
    else {
      await recording.load();
      recording.keepPending();
      recording.update({
        problem:
          "the page was closed before the captions were finished. The sound is kept: try again to transcribe all of it",
      });
    }
  }
}

function addFiles(starts) {
  report(null);
  // Ids rise with time and the list shows the newest first, so the first file is made last.
  const recordings = starts.toReversed().map((files) => {
    const choices = { ...currentChoices(), ...(files.saved && { task: "transcribe" }) };
    const recording = Recording.create(
      { name: (files.source ?? files.saved).name, choices },
      files,
    );
    if (files.saved) recording.update({ isSoundAdded: true });
    return recording;
  });
  library.begin(recordings.reverse());
}

function setRecordButton(label, action, isOn = false) {
  $("record").lastElementChild.textContent = label;
  $("record").classList.toggle("on", isOn);
  $("record").onclick = $("stop").onclick = action;
}

function offerMicrophone() {
  setRecordButton("Record", async () => {
    report(null);
    setRecordButton("Starting…", null);
    try {
      const microphone = await Microphone.open();
      setRecordButton("Stop", microphone.stop, true);
      microphone.stopped.then(offerMicrophone);
      const now = new Date().toLocaleString("sv").replaceAll(":", "-"); // Swedish dates are ISO's
      const recording = Recording.create({
        name: `Microphone ${now}`,
        choices: { ...currentChoices(), audio_track: "" }, // its WAV has only one
        rate: microphone.rate,
      });
      library.begin([recording], () => record(recording, microphone));
    } catch (error) {
      report(error);
      offerMicrophone();
    }
  });
}

function stepBack(isOtherBusy) {
  storage.close();
  audio.pause();
  for (const recording of library.recordings()) recording.stop();
  document.querySelector("dialog[open]")?.close();
  $("elsewhere-busy").hidden = !isOtherBusy;
  $("elsewhere").hidden = false;
  $("app").hidden = true;
}

$("take-over").onclick = () => location.reload();
$("clear").onclick = () => $("clearing").showModal();
$("clear-all").onclick = () => {
  library.recordings().forEach(library.erase);
  forgetChoices();
  $("clearing").close();
};
for (const button of document.querySelectorAll("dialog .close"))
  button.onclick = () => button.closest("dialog").close();
addEventListener("unhandledrejection", ({ reason }) => report(reason));
addEventListener("beforeunload", (event) => isBusy() && event.preventDefault());

storage.watchProblems((problem) => setMessage($("storage-problem"), problem));
takeFiles((starts) => $("app").hidden || addFiles(starts), report);
offerMicrophone();
connect().catch(report);
restore(claim(isBusy, stepBack)).catch(() => {
  setMessage(
    $("storage-problem"),
    "this browser refuses to store your work. Download it before you leave",
  );
});
