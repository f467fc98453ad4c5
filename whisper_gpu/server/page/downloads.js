// Downloads. The server lays each out from the edited transcript, with the code of `convert`.

import { $, element, setMessage, stem } from "./dom.js";
import { convert, server } from "./server.js";

// A format that is not described here is offered all the same.
const ABOUT = {
  txt: "Plain text",
  md: "Markdown, in paragraphs",
  docx: "Word, in paragraphs",
  srt: "Subtitles",
  vtt: "Subtitles for the web",
  ass: "Subtitles to style",
  ttml: "Subtitles for broadcast",
  tsv: "A table with times",
  json: "Everything, to open again",
  rttm: "Who speaks when",
  wav: "The recording",
};

export function offerDownloads(recording) {
  const name = stem(recording.about.name);
  // The text is read when it is asked for, since a job may finish while the dialog is open.
  const json = () =>
    new File(
      [JSON.stringify(recording.transcript.toSaved(recording.about.header))],
      `${name}.json`,
    );
  const plainText = () =>
    recording.transcript.paragraphs
      .map(({ speaker, text }) => `${speaker && `${speaker}: `}${text.trim()}\n`)
      .join("\n");

  function showProblem(message) {
    setMessage($("download-problem"), message);
    $("rescue").hidden = !message;
  }
  async function download(format, button) {
    showProblem(null);
    button.ariaBusy = true;
    try {
      save(
        format === "wav" ? recording.sound : await convert(json(), format, {}),
        `${name}.${format}`,
      );
    } catch (error) {
      showProblem(error.message);
      if (!$("downloads").open) $("downloads").showModal();
    }
    button.ariaBusy = false;
  }
  function choice(format) {
    const button = element(
      "button",
      { type: "button" },
      element("b", {}, format.toUpperCase()),
      " ",
      ABOUT[format] ?? "",
    );
    button.onclick = () => download(format, button);
    return button;
  }

  const formats = (server.formats ?? []).filter(
    (format) => format !== "rttm" || recording.transcript.speakers.length,
  );
  $("formats").replaceChildren(
    ...[...formats, ...(recording.about.rate && recording.sound ? ["wav"] : [])].map(choice),
  );
  showProblem(server.formats ? null : "the other formats need the server");
  $("rescue-text").onclick = () => save(new Blob([plainText()]), `${name}.txt`);
  $("rescue-json").onclick = () => save(json(), `${name}.json`);
  // The clipboard exists only on localhost or HTTPS.
  Object.assign($("copy"), { hidden: !navigator.clipboard, textContent: "Copy the text" });
  $("copy").onclick = () =>
    navigator.clipboard.writeText(plainText()).then(
      () => ($("copy").textContent = "Copied"),
      (error) => showProblem(error.message),
    );
  $("downloads").showModal();
}

function save(content, name) {
  // With any other type, a browser may add an ending of its own.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
