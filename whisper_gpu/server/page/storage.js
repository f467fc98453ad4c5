// The browser's own database, which holds all the work. A key is [kind, recording's id, number].
//
// Changes to one recording are written in order, each batch whole or not at all. What is refused
// waits in memory and is tried again with what follows, so the stored state never has a gap. Sound
// has a store of its own: a file that is too large must not keep the text from being saved.

const STORES = {
  about: "text",
  lines: "text",
  edit: "text",
  page: "text",
  file: "sound",
  block: "sound",
};
const [FIRST_PAUSE, LONGEST_PAUSE] = [500, 60_000]; // ms before a refused batch is tried again

const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("whisper-gpu", 1);
  request.onupgradeneeded = () =>
    ["text", "sound"].map((name) => request.result.createObjectStore(name));
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const queues = new Map(); // for each store and recording that has changes to write
const erased = new Set(); // ids; work that is winding down must not bring one back
let isClosed = false;
let onProblem = () => {};

/** `listener` gets the reason why something is not saved, and null once everything is. */
export function watchProblems(listener) {
  onProblem = listener;
}

export function hasUnsaved() {
  return queues.size > 0;
}

/** Nothing more is written, since another tab has taken over. */
export function close() {
  isClosed = true;
}

/** The values of one kind in order: those of a recording or, without an id, of them all. */
export async function read(kind, id) {
  const store = (await database).transaction(STORES[kind]).objectStore(STORES[kind]);
  const request = store.getAll(id ? range(kind, id, 0) : IDBKeyRange.bound([kind], [kind, []]));
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

export function write(kind, id, number, value) {
  const run = (store) => store.put(value, [kind, id, number]);
  enqueue(kind, id, { kind, first: number, last: number, run });
}

/** Delete a recording's values of one kind, from the number `first` to `last`. */
export function erase(kind, id, first = 0, last = Infinity) {
  const run = (store) => store.delete(range(kind, id, first, last));
  enqueue(kind, id, { kind, first, last, run, makesRoom: true });
}

export function eraseAll(id) {
  for (const kind of Object.keys(STORES)) erase(kind, id);
  erased.add(id);
}

function range(kind, id, first, last = Infinity) {
  return IDBKeyRange.bound([kind, id, first], [kind, id, last]);
}

function enqueue(kind, id, change) {
  if (isClosed || erased.has(id)) return;
  const name = `${STORES[kind]} ${id}`;
  if (!queues.has(name)) queues.set(name, { name, store: STORES[kind], changes: [] });
  const queue = queues.get(name);
  const isOutdated = (old) =>
    old.kind === kind && old.first >= change.first && old.last <= change.last;
  queue.changes = [...queue.changes.filter((old) => !isOutdated(old)), change];
  flush(queue);
}

async function flush(queue) {
  if (queue.isWriting || isClosed) return;
  clearTimeout(queue.timer);
  queue.isWriting = true;
  let hasMadeRoom = false;
  try {
    const opened = await database;
    while (queue.changes.length) {
      const batch = new Set(queue.changes);
      await commit(opened, queue.store, batch);
      queue.changes = queue.changes.filter((change) => !batch.has(change));
      hasMadeRoom ||= [...batch].some((change) => change.makesRoom);
    }
    queues.delete(queue.name);
  } catch (error) {
    const pause = Math.min(2 * (queue.pause ?? FIRST_PAUSE), LONGEST_PAUSE);
    Object.assign(queue, {
      error,
      pause,
      isWriting: false,
      timer: setTimeout(flush, pause, queue),
    });
  }
  const refused = [...queues.values()].filter(({ error }) => error);
  onProblem(refused.length ? reason(refused) : null);
  if (hasMadeRoom) refused.forEach(flush);
}

function commit(opened, store, changes) {
  return new Promise((resolve, reject) => {
    const transaction = opened.transaction(store, "readwrite");
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? new Error("the write was stopped"));
    for (const { run } of changes) run(transaction.objectStore(store));
  });
}

function reason(refused) {
  const what = refused.some(({ store }) => store === "text")
    ? "your latest work"
    : "a recording's sound";
  return refused.some(({ error }) => error.name === "QuotaExceededError")
    ? `this browser's storage is full, so ${what} is not saved. Delete old transcripts, or download it before you leave`
    : `this browser refuses to store ${what}. Download it before you leave`;
}
