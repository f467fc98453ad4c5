// Joins the controls to the server, with a card for each file or spell at the microphone.

import { Card, sentence } from "./card.js";
import { Microphone, level } from "./microphone.js";
import { loadedModel, openCaptions, transcribe, useKey } from "./server.js";
import { clock } from "./transcript.js";

const ENDINGS = {
  too_long: "the recording reached the server's limit on length",
  shutdown: "the server shut down, which ended the recording",
  idle: "no sound came from the microphone, which ended the recording",
};

const $ = (id) => document.getElementById(id);
let model = null;
let working = 0;

function report(error) {
  $("problem").hidden = !error;
  $("problem").textContent = error ? sentence(error.message) : "";
}

async function connect() {
  model = await loadedModel();
  $("unlock").hidden = Boolean(model);
  $("start").hidden = $("model").hidden = !model;
  if (!model) return $("key").focus();
  $("model").textContent = model.id;
  $("task").disabled = !model.can_translate;
  if (!model.can_translate) $("task").querySelector("[value=translate]")?.remove();
  const languages = Object.entries(model.languages).sort(([, a], [, b]) => a.localeCompare(b));
  $("language").append(...languages.map(([code, name]) => new Option(name, code)));
}

function choices() {
  return { task: $("task").value, language: $("language").value, keywords: $("keywords").value };
}

function summary({ text, duration, language }) {
  const name = model.languages[language] ?? language?.replace(/\b\w/g, (s) => s.toUpperCase());
  return `${clock(duration)} · ${text ? name : "No speech found"}`;
}

function addFiles(files) {
  const cards = Array.from(files, (file) => {
    const card = new Card(file.name);
    card.setAudio(file);
    upload(card, file);
    return card.element;
  });
  $("recordings").prepend(...cards);
}

async function upload(card, file, sound) {
  const limit = model.max_upload_mb;
  if (file.size > limit * 1e6) {
    return card.fail(new Error(`the file is over the server's limit of ${limit} MB`));
  }
  const percent = (share) => `${Math.floor(100 * share)}%`;
  card.transcript.clear();
  card.showProgress("Waiting");
  working++;
  try {
    const result = await transcribe(file, choices(), {
      signal: card.signal,
      onSent(share) {
        if (share < 1) card.showProgress(`Uploading · ${percent(share)}`, share);
        else card.showProgress("Transcribing");
      },
      onDelta({ segment, progress }) {
        if (segment) return card.transcript.add(segment);
        const { done, total } = progress;
        card.showProgress(`Transcribing · ${total ? percent(done / total) : clock(done)}`, done / total);
      },
    });
    card.finish(summary(result), result, sound);
  } catch (error) {
    card.fail(error, () => upload(card, file, sound));
  } finally {
    working--;
  }
}

function setRecordButton(label, action, isOn = false) {
  $("record").lastElementChild.textContent = label;
  $("record").classList.toggle("on", isOn);
  $("record").onclick = action;
}

function offerMicrophone() {
  setRecordButton("Use the microphone", async () => {
    report(null);
    setRecordButton("Starting…", null);
    let microphone;
    try {
      microphone = await Microphone.open();
    } catch (error) {
      report(error);
      return offerMicrophone();
    }
    setRecordButton("Stop recording", microphone.stop, true);
    microphone.stopped.then(offerMicrophone);
    working++;
    await caption(microphone).finally(() => working--);
  });
}

async function caption(microphone) {
  const name = `Microphone ${new Date().toTimeString().slice(0, 8).replaceAll(":", "-")}`;
  const card = new Card(name);
  $("recordings").prepend(card.element);

  const loose = []; // final words that are in no segment yet
  const captions = openCaptions({ ...choices(), sample_rate: microphone.rate }, (update) => {
    loose.push(...update.final);
    for (const segment of update.segments) {
      loose.splice(0, segment.words.length);
      card.transcript.add(segment);
    }
    card.transcript.setOpenLine(loose, update.provisional);
  });
  card.signal.addEventListener("abort", captions.close);

  let seconds = 0;
  microphone.onBlock = (block) => {
    captions.send(block);
    seconds += block.length / microphone.rate;
    card.showLevel(`Listening · ${clock(seconds)}`, level(block));
  };
  const recorded = microphone.stopped.then((sound) => {
    captions.end();
    card.showProgress("Finishing");
    card.setAudio(sound);
    return sound;
  });

  const [{ value: result, reason: error }] = await Promise.allSettled([captions.done]);
  microphone.stop(); // if it was the server that ended the stream
  const sound = await recorded;
  if (error) return card.fail(error, () => upload(card, new File([sound], name), sound));
  const warnings = [...(result.warnings ?? []), ENDINGS[result.reason]].filter(Boolean);
  card.finish(summary(result), { ...result, warnings }, sound);
}

$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  useKey($("key").value);
  try {
    await connect();
    report(model ? null : new Error("that is not this server's key"));
    if (model) $("choose").focus();
  } catch (error) {
    report(error);
  }
};

$("choose").onclick = () => $("files").click();
$("files").onchange = () => {
  addFiles($("files").files);
  $("files").value = ""; // so that the same file can be chosen again
};

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (model) addFiles(event.dataTransfer.files);
});

// Only one recording plays at a time. The event does not bubble, so it is caught on its way down.
addEventListener("play", ({ target }) => {
  for (const audio of document.querySelectorAll("audio")) if (audio !== target) audio.pause();
}, true);
addEventListener("beforeunload", (event) => working && event.preventDefault());

offerMicrophone();
connect().catch(report);
