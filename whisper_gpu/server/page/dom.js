// Small helpers for what is shown. Text from users and from the server is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function fromTemplate(id) {
  return $(id).content.firstElementChild.cloneNode(true);
}

/** Setting the same text again would move a caret, and make a screen reader repeat it. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Show a message, or hide its place if there is none. */
export function setMessage(target, message) {
  target.hidden = !message;
  setText(target, message ? sentence(message) : "");
}

/** The server's messages start in lower case and have no full stop. */
export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

let announcing = 0;

/** Say for a moment what has just happened. */
export function announce(text) {
  $("announcement").textContent = text;
  clearTimeout(announcing);
  announcing = setTimeout(() => ($("announcement").textContent = ""), 3000);
}

/** Seconds as M:SS or H:MM:SS. */
export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(
    Math.floor,
  );
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}

/** A file's name without its ending. */
export function stem(name) {
  return name.replace(/(?<=.)\.\w{1,5}$/, "");
}
