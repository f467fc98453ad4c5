// What is asked of the server for a recording: its text, and a sound to play.

import { fieldsOf } from "./choices.js";
import { clock } from "./dom.js";
import { convert, playableSound, transcribe } from "./server.js";

/** Fetch whatever the recording still lacks, with its own choices. */
export function complete(recording) {
  return recording.work((signal) => fetchMissing(recording, signal));
}

export async function fetchMissing(recording, signal) {
  const { about, files } = recording;
  const needsSound = !recording.sound && files.source;
  if (!about.header && !files.source && !files.saved) {
    throw new Error("this browser has not kept the recording: choose its file again");
  }

  async function text() {
    if (!about.header) await (files.saved ? openSaved : transcribeSource)(recording, signal);
    if (needsSound) recording.report({ text: "Preparing the sound" });
  }
  async function sound() {
    if (needsSound)
      recording.setFile("sound", await playableSound(files.source, about.choices, { signal }));
  }
  const [{ reason: textError }, { reason: soundError }] = await Promise.allSettled([
    text(),
    sound(),
  ]);
  if (textError) throw textError;
  if (soundError) throw new Error(`the sound cannot be played: ${soundError.message}`);
  // The user still has their file, but has no other copy of what the microphone heard.
  if (!about.rate) recording.setFile("source", null);
}

async function transcribeSource(recording, signal) {
  const percent = (share) => `${Math.floor(100 * share)}%`;
  // Text from a run that failed stays until this one has got as far.
  const reached = recording.transcript.lines.at(-1)?.end ?? 0;
  let held = [];
  function add(segments) {
    if (!held) return recording.addSegments(segments);
    held = held.concat(segments);
    if (!held.length || held.at(-1).end < reached) return;
    recording.setSegments(held);
    held = null;
  }

  const file = new File([recording.files.source], recording.about.name);
  const saved = await transcribe(file, fieldsOf(recording.about.choices, "upload"), {
    signal,
    onBusy: () => recording.report({ text: "Waiting: the server is busy" }),
    onQuiet: () => recording.report({ ...recording.activity, isStalled: true }),
    onSent(share) {
      recording.report(
        share < 1 ? { text: `Uploading · ${percent(share)}`, share } : { text: "Transcribing" },
      );
    },
    onEvents(events) {
      add(events.flatMap(({ segment }) => segment ?? []));
      const { done, total } = events.findLast(({ progress }) => progress)?.progress ?? {};
      if (done === undefined) return recording.report({ ...recording.activity, isStalled: false });
      recording.report({
        text: `Transcribing · ${total ? percent(done / total) : clock(done)}`,
        share: done / total,
      });
    },
  });
  recording.finish(saved);
}

async function openSaved(recording, signal) {
  recording.report({ text: "Opening" });
  try {
    recording.finish(
      JSON.parse(await (await convert(recording.files.saved, "json", { signal })).text()),
    );
  } catch (error) {
    if (error.status !== 400 || !recording.files.source) throw error;
    error.message += `. Try again to transcribe ${recording.about.name} instead`;
    recording.setFile("saved", null);
    throw error;
  }
  recording.setFile("saved", null);
}
