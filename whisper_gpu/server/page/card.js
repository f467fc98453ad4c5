// One recording on the page: its state, player, text and downloads.

import { Transcript } from "./transcript.js";

const template = document.querySelector("#recording").content.firstElementChild;

/** The server's messages start in lower case and have no full stop. */
export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

export class Card {
  element = template.cloneNode(true);
  #name;
  #removal = new AbortController();
  /** Aborts when the card is removed. */
  signal = this.#removal.signal;

  constructor(name) {
    this.#name = name;
    this.#part("h2").textContent = this.element.ariaLabel = name;
    this.#part(".remove").ariaLabel = `Remove ${name}`;
    this.#part(".remove").onclick = () => {
      this.#removal.abort();
      this.element.remove();
      document.querySelector("#choose").focus({ preventScroll: true });
    };
    this.transcript = new Transcript(this.#part(".transcript"), this.#part("audio"));
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #address(blob) {
    const address = URL.createObjectURL(blob);
    this.signal.addEventListener("abort", () => URL.revokeObjectURL(address));
    return address;
  }

  #setStatus(text, gauge) {
    const status = this.#part(".status");
    if (status.textContent !== text) status.textContent = text;
    status.ariaBusy = Boolean(gauge); // or a screen reader would read out every step
    for (const name of ["progress", "meter"]) this.#part(name).hidden = name !== gauge;
    this.#part(".problem").hidden = this.#part(".retry").hidden = true;
  }

  /** `share` runs from 0 to 1, and is left out while it is unknown. */
  showProgress(text, share) {
    this.#setStatus(text, "progress");
    if (Number.isFinite(share)) this.#part("progress").value = share;
    else this.#part("progress").removeAttribute("value");
  }

  showLevel(text, level) {
    this.#setStatus(text, "meter");
    this.#part("meter").value = level;
  }

  setAudio(blob) {
    const audio = this.#part("audio");
    audio.onloadedmetadata = () => (audio.hidden = false);
    audio.onerror = () => (audio.hidden = true);
    audio.src = this.#address(blob);
  }

  fail(error, retry) {
    this.#setStatus("Failed");
    Object.assign(this.#part(".problem"), { hidden: false, textContent: sentence(error.message) });
    Object.assign(this.#part(".retry"), { hidden: !retry, onclick: retry });
  }

  /** `result` is the server's last message. `sound` is offered too if the page made it. */
  finish(status, { text, files, warnings = [], notes = [] }, sound) {
    this.#setStatus(status);
    const remarks = [...warnings, ...notes];
    if (this.#part("audio").error) remarks.push("this browser cannot play the file's format");
    const item = (note) => Object.assign(document.createElement("li"), { textContent: note });
    this.#part(".warnings").replaceChildren(...remarks.map(sentence).map(item));
    this.#part(".warnings").hidden = !remarks.length;

    const copy = this.#part(".copy");
    const stem = this.#name.replace(/(?<=.)\.\w{1,5}$/, "");
    for (const [format, content] of Object.entries({ ...files, ...(sound && { wav: sound }) })) {
      const link = document.createElement("a");
      link.textContent = format.toUpperCase();
      link.download = `${stem}.${format}`;
      link.href = this.#address(new Blob([content], { type: "application/octet-stream" }));
      copy.before(link);
    }
    copy.hidden = !navigator.clipboard; // only on localhost or HTTPS
    copy.onclick = async () => {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
      setTimeout(() => (copy.textContent = "Copy text"), 1500);
    };
    this.#part(".downloads").hidden = false;
  }
}
