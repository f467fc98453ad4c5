// Recording from the microphone. The sound is stored as it comes, even after the captions fail.

import { fieldsOf } from "./choices.js";
import { clock } from "./dom.js";
import { fetchMissing } from "./jobs.js";
import { level, wav } from "./microphone.js";
import { openCaptions } from "./server.js";

const BLOCKS_STORED_TOGETHER = 10; // a second's worth
// Why the server ended a stream before the user did.
const ENDINGS = {
  too_long: "the recording reached the server's limit on length",
  shutdown: "the server shut down",
  idle: "no sound came from the microphone",
};

export function record(recording, microphone) {
  return recording.work(async (signal) => {
    signal.addEventListener("abort", microphone.stop);
    const fields = { ...fieldsOf(recording.about.choices, "live"), sample_rate: microphone.rate };
    const captions = openCaptions(fields, {
      signal,
      onUpdate: (update) => addCaptions(recording, update),
      onQuiet: () => recording.sound && recording.report({ text: "Finishing", isStalled: true }),
    });
    const recorded = capture(recording, microphone, captions, signal);

    try {
      const { reason, files } = await captions.done;
      const saved = JSON.parse(files.json);
      if (reason === "shutdown" || reason === "idle") throw new Error(ENDINGS[reason]);
      if (reason === "too_long") saved.warnings.push(ENDINGS[reason]);
      microphone.stop();
      await recorded;
      // Live captions have no speakers, so the whole recording is transcribed again for those.
      if (!recording.about.choices.speakers || reason === "too_long")
        return recording.finish(saved);
    } catch (error) {
      recording.keepPending();
      if (signal.aborted) return;
      const problem = `${error.message.replace(/\.$/, "")}. The sound is kept: try again to transcribe all of it`;
      recording.update({ problem });
      await recorded;
      throw new Error(problem);
    }
    recording.keepPending();
    await fetchMissing(recording, signal);
  });
}

/** Pass the sound on and store it, until the microphone stops. */
async function capture(recording, microphone, captions, signal) {
  const [stored, recent] = [[], []];
  let seconds = 0;
  microphone.onBlock = (block) => {
    captions.send(block);
    if (recent.push(block) === BLOCKS_STORED_TOGETHER) {
      stored.push(new Blob(recent.splice(0)));
      recording.addBlock(stored.at(-1));
    }
    seconds += block.length / microphone.rate;
    const text = `${recording.about.problem ? "Recording without captions" : "Listening"} · ${clock(seconds)}`;
    if (!signal.aborted) recording.report({ text, level: level(block) });
  };
  await microphone.stopped;
  recording.setFile("source", wav([...stored, new Blob(recent)], microphone.rate));
  captions.end();
  if (!signal.aborted) recording.report({ text: "Finishing" });
}

function addCaptions(recording, { final, provisional, segments }) {
  const loose = [...(recording.about.pending?.final ?? []), ...final];
  const nInLines = segments.reduce((sum, { words }) => sum + words.length, 0);
  recording.addSegments(segments);
  recording.update({ pending: { final: loose.slice(nInLines), provisional } });
}
