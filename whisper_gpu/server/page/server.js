// Calls to the server. Addresses are relative, so that the page works under a proxy's prefix.

import { authorization, keyAccepted, keyProtocols, newKey } from "./key.js";

const PATHS = { transcribe: "v1/audio/transcriptions", translate: "v1/audio/translations" };
const LOST = "the connection to the server was lost";
const SILENT = "the server has stopped answering";
// A browser opens six connections to a server. Two stay free for the microphone and for downloads.
const MOST_UPLOADS = 4;
const QUIET = 30_000; // ms without news, after which the server is asked whether it is there
const HEALTH_TIME = 10_000; // ms in which it must then answer
const BUSY_PAUSE = 2000; // ms before a server that was at its limit is tried again

/** The model, the limits and the formats, as last heard. A "change" event follows each time. */
export const server = new EventTarget();

/** Comes before every upload, since a restart may have changed the key, the model or the limits. */
export async function connect(signal) {
  const get = async (path) => JSON.parse(await request(path, { signal }));
  const [models, setup] = [await get("v1/models"), await get("page/setup")];
  Object.assign(server, setup, { model: models.data[0] });
  keyAccepted();
  server.dispatchEvent(new Event("change"));
}

/** Resolves with the transcript's JSON. `onEvents` gets segments and progress as they come. */
export async function transcribe(file, { task, ...choices }, { onEvents, ...handlers }) {
  const fields = {
    ...choices,
    stream: true,
    response_format: "verbose_json",
    "timestamp_granularities[]": "word",
    "include[]": "files",
  };
  let [read, last] = [0, null];
  function onText(text) {
    const stop = text.lastIndexOf("\n\n");
    if (stop < read) return;
    const events = Array.from(text.slice(read, stop).matchAll(/^data: (\{.*)/gm), ([, data]) =>
      JSON.parse(data),
    );
    read = stop + 2;
    last = events.at(-1) ?? last;
    onEvents(events);
  }
  await inTurn(() => upload(PATHS[task], file, fields, { ...handlers, onText }));
  if (last?.type !== "transcript.text.done") throw new Error(last?.error?.message ?? LOST);
  return JSON.parse(last.files.json);
}

/** The file's sound as the model hears it, in a form that the browser can seek in. */
export function playableSound(file, { audio_track = "" }, handlers) {
  return inTurn(() => upload("page/sound", file, { audio_track }, { ...handlers, type: "blob" }));
}

/** A transcript's JSON file in another format, or as our own JSON. */
export function convert(file, format, handlers) {
  return upload("page/convert", file, { format }, { ...handlers, type: "blob" });
}

/** Opens a live stream. `done` resolves with its last message. Sound may be sent at once. */
export function openCaptions(parameters, { signal, onUpdate, onQuiet }) {
  const waiting = [];
  let send = (data) => waiting.push(data);

  async function run() {
    await connect(signal); // a browser would hide that the socket was refused for its key
    const address = new URL("v1/audio/live", location.href);
    address.protocol = address.protocol.replace("http", "ws");
    address.search = new URLSearchParams(pairs({ ...parameters, include: "files" }));
    const socket = new WebSocket(address, ["whisper-gpu", ...keyProtocols()]);
    socket.onopen = () => {
      send = (data) => socket.send(data);
      waiting.splice(0).forEach(send);
    };
    return watched(
      { signal, onQuiet },
      () => socket.close(),
      (resolve, reject, heard) => {
        socket.onclose = () => reject(new Error(LOST));
        socket.onmessage = ({ data }) => {
          heard();
          const message = JSON.parse(data);
          if (message.type === "update") onUpdate(message);
          else if (message.type === "done") resolve(message);
          else if (message.type === "error") reject(new Error(message.error.message));
        };
      },
    );
  }

  const done = run().finally(() => (send = () => {}));
  return { done, send: (data) => send(data), end: () => send('{"type": "end"}') };
}

/** Fields as names and values, with a pair for each item of a list. */
function pairs(fields) {
  return Object.entries(fields).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  );
}

const inLine = [];
let nUploads = 0;

async function inTurn(work) {
  if (nUploads < MOST_UPLOADS) nUploads++;
  else await new Promise((resolve) => inLine.push(resolve));
  try {
    return await work();
  } finally {
    if (inLine.length) inLine.shift()();
    else nUploads--;
  }
}

async function upload(path, file, fields, handlers) {
  await connect(handlers.signal);
  const limit = server.model.max_upload_mb;
  if (file.size > limit * 1e6)
    throw new Error(`the file is over the server's limit of ${limit} MB`);
  // Sending a file that is gone would look like a lost connection.
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new Error("the file has been moved or changed: choose it again");
    });
  const body = new FormData();
  for (const [name, value] of pairs(fields)) body.append(name, value);
  body.append("file", file);
  return request(path, { ...handlers, body });
}

/** Resolves with the answer's body, after waiting for a new key or a busy server if it must. */
async function request(path, options) {
  for (;;) {
    options.signal?.throwIfAborted();
    const sentKey = authorization();
    const { status, statusText, response } = await exchange(path, sentKey, options);
    if (status === 200) return response;
    if (status === 401) await newKey(sentKey);
    else if (status === 429) {
      options.onBusy?.();
      await new Promise((resolve) => setTimeout(resolve, BUSY_PAUSE));
    } else {
      const message = await new Response(response).json().then(
        (body) => body.error?.message,
        () => null,
      );
      // A proxy's own page of error has no message.
      const error = new Error(message ?? `the server answered ${status} ${statusText}`);
      throw Object.assign(error, { status });
    }
  }
}

/** Unlike fetch, XMLHttpRequest tells how much it has sent. */
function exchange(path, key, { body, type = "text", onSent, onText, ...handlers }) {
  const request = new XMLHttpRequest();
  return watched(
    handlers,
    () => request.abort(),
    (resolve, reject, heard) => {
      request.open(body ? "POST" : "GET", path);
      request.responseType = type;
      if (key) request.setRequestHeader("Authorization", key);
      request.upload.onprogress = ({ loaded, total }) => {
        heard();
        onSent?.(loaded / total);
      };
      request.onprogress = () => {
        heard();
        if (request.status === 200) onText?.(request.responseText);
      };
      request.onload = () => {
        request.onprogress();
        resolve(request);
      };
      request.onerror = () => reject(new Error(LOST));
      request.send(body);
    },
  );
}

/**
 * A promise for one connection, which `start` opens and `stop` closes.
 *
 * A long wait is normal while the server works, so silence alone is no failure. It becomes one when
 * the server does not answer for its health either. Otherwise `onQuiet` is called.
 */
function watched({ signal, onQuiet }, stop, start) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const abort = () => reject(signal.reason);
  let timer;
  function heard() {
    clearTimeout(timer);
    const own = (timer = setTimeout(async () => {
      const isThere = await answersForHealth();
      if (timer !== own) return;
      if (!isThere) return reject(new Error(SILENT));
      onQuiet?.();
      heard();
    }, QUIET));
  }
  signal?.addEventListener("abort", abort);
  heard();
  start(resolve, reject, heard);
  promise.catch(stop);
  return promise.finally(() => {
    signal?.removeEventListener("abort", abort);
    timer = clearTimeout(timer);
  });
}

function answersForHealth() {
  const late = new AbortController();
  setTimeout(() => late.abort(), HEALTH_TIME);
  return fetch("health", { signal: late.signal, cache: "no-store" }).then(
    ({ ok }) => ok,
    () => false,
  );
}
