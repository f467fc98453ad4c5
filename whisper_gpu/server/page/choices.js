// What the user chooses before transcribing. Each recording keeps the choices that it began with.

import { $ } from "./dom.js";
import { server } from "./server.js";
import * as storage from "./storage.js";

const form = $("choices");
let chosen = {}; // only what the user has set, so that the server's defaults show otherwise

export function currentChoices() {
  return Object.fromEntries(Array.from(form.elements, ({ name, value }) => [name, value]));
}

/** The API's fields, for the route "upload" or "live". */
export function fieldsOf({ task, language, keywords, replace, speakers, audio_track }, route) {
  const fields = {
    task,
    language,
    keywords,
    replace: replace.split("\n").filter((line) => line.trim()),
  };
  if (route === "live") return fields;
  return {
    ...fields,
    audio_track,
    diarize: speakers && "true",
    num_speakers: speakers === "any" ? "" : speakers,
  };
}

export function restoreChoices(stored = {}) {
  chosen = { ...stored, ...chosen };
  // A choice from an earlier visit must not change a result unseen.
  form.querySelector("details").open ||= Boolean(
    chosen.task === "translate" || chosen.audio_track || chosen.replace,
  );
  show();
}

export function forgetChoices() {
  chosen = {};
  storage.erase("page", "choices");
  form.reset();
  show();
}

function show() {
  for (const [name, value] of Object.entries({ language: server.language, ...chosen })) {
    const field = form.elements[name];
    const isOffered =
      !field.options || Array.from(field.options).some((option) => option.value === value);
    if (isOffered && field.value !== value) field.value = value;
  }
}

function offer(select, options) {
  if (
    Array.from(select.options, ({ value }) => value).join() ===
    options.map(([value]) => value).join()
  )
    return;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.disabled = options.length === 1;
}

server.addEventListener("change", () => {
  const { id, languages, can_translate } = server.model;
  Object.assign($("model"), { textContent: id, hidden: false });
  // The server's own default may be a locale, such as zh-tw, which also chooses a script.
  const [code, region] = server.language?.split("-") ?? [];
  const locale = region && { [server.language]: `${languages[code]} (${region.toUpperCase()})` };
  const known = Object.entries({ ...languages, ...locale }).sort(([, one], [, other]) =>
    one.localeCompare(other),
  );
  offer(form.elements.language, known.length > 1 ? [["auto", "Automatic"], ...known] : known);
  offer(form.elements.task, [
    ["transcribe", "As spoken"],
    ...(can_translate ? [["translate", "In English"]] : []),
  ]);
  show();
});

form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => {
  chosen = { ...chosen, [target.name]: target.value };
  storage.write("page", "choices", 0, chosen);
};
