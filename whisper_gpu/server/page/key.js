// The server's API key: asked for whenever the server refuses it, and kept until the tab closes.

import { $, setMessage } from "./dom.js";

const WRONG = "that is not this server's key";

let key = "";
let asking = null; // resolves when the form is sent
let isJustTyped = false;

try {
  key = sessionStorage.getItem("key") ?? "";
} catch {
  // Where storage is blocked, the key is asked for after each reload.
}

export function authorization() {
  return key && `Bearer ${key}`;
}

/** A browser cannot give a WebSocket a header, so the key goes as a subprotocol. */
export function keyProtocols() {
  return key
    ? [`bearer.${key.replace(/\W/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`)}`]
    : [];
}

/** Resolves when there is another authorization to try than the one that was `refused`. */
export function newKey(refused) {
  if (refused !== authorization()) return null;
  if (!asking) {
    asking = Promise.withResolvers();
    setMessage($("key-problem"), isJustTyped ? WRONG : key && "the server's key has changed");
    document.querySelector("dialog[open]")?.close();
    $("unlock").hidden = false;
    $("key").select();
    $("key").focus();
  }
  return asking.promise;
}

export function keyAccepted() {
  if (!isJustTyped) return;
  isJustTyped = false;
  $("unlock").hidden = true;
  $("choose").focus();
  try {
    sessionStorage.setItem("key", key);
  } catch {
    // As above.
  }
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("key").value.trim();
  // No key has other characters than these, and no header may.
  if (/[^!-~]/.test(typed)) return setMessage($("key-problem"), WRONG);
  [key, isJustTyped] = [typed, true];
  asking?.resolve();
  asking = null;
};
