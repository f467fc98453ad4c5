// Calls to the server. Addresses are relative, so that the page works under a proxy's prefix.

const PATHS = { transcribe: "v1/audio/transcriptions", translate: "v1/audio/translations" };
const LOST = "The connection to the server was lost.";

let key = sessionStorage.getItem("key") ?? "";

export function useKey(text) {
  key = text.trim();
  sessionStorage.setItem("key", key);
}

function authorization() {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

/** The loaded model and the server's limits, or null if the key is missing or wrong. */
export async function loadedModel() {
  if (/[^!-~]/.test(key)) return null; // no key has such a character, and no header may
  const response = await fetch("v1/models", { headers: authorization() });
  if (response.status === 401) return null;
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body.data[0];
}

/** Resolves with the stream's last event. Unlike fetch, XMLHttpRequest tells how much is sent. */
export function transcribe(file, { task, ...hints }, { signal, onSent, onDelta }) {
  const form = new FormData();
  const fields = {
    ...hints,
    stream: true,
    response_format: "verbose_json",
    "timestamp_granularities[]": "word",
    "include[]": "files",
  };
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  form.append("file", file);

  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let read = 0;
    request.open("POST", PATHS[task]);
    if (key) request.setRequestHeader("Authorization", authorization().Authorization);
    request.upload.onprogress = (event) => onSent(event.loaded / event.total);
    request.onprogress = request.onload = () => {
      const text = request.status === 200 ? request.responseText : "";
      for (let end; (end = text.indexOf("\n\n", read)) >= 0; read = end + 2) {
        const data = text.slice(read + "data: ".length, end);
        if (data === "[DONE]") continue;
        const event = JSON.parse(data);
        if (event.error) reject(new Error(event.error.message));
        else if (event.type === "transcript.text.done") resolve(event);
        else onDelta(event);
      }
    };
    request.onloadend = () => reject(new Error(failure(request))); // no effect once resolved
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
  });
}

function failure(request) {
  if (request.status < 400) return LOST;
  try {
    return JSON.parse(request.responseText).error.message;
  } catch {
    return `The server answered ${request.status} ${request.statusText}.`; // a proxy's own page
  }
}

/** Opens a live stream. `done` resolves with its last message. */
export function openCaptions(parameters, onUpdate) {
  const address = new URL("v1/audio/live", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  address.search = new URLSearchParams({ ...parameters, include: "files" });
  const escaped = key.replace(/\W/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  const socket = new WebSocket(address, ["whisper-gpu", ...(key ? [`bearer.${escaped}`] : [])]);

  const opened = new Promise((resolve) => (socket.onopen = resolve));
  const send = (data) => opened.then(() => socket.readyState === socket.OPEN && socket.send(data));
  const done = new Promise((resolve, reject) => {
    socket.onclose = () => reject(new Error(LOST));
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "update") onUpdate(message);
      else if (message.type === "done") resolve(message);
      else if (message.type === "error") reject(new Error(message.error.message));
    };
  });
  return { done, send, end: () => send('{"type": "end"}'), close: () => socket.close() };
}
