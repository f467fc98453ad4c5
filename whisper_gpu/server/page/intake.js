// From the files and folders that are chosen or dropped to what each recording starts with.

import { $, stem } from "./dom.js";
import { server } from "./server.js";

const isJson = ({ file }) => /\.json$/i.test(file.name);

/** `onFiles` gets a list of {source, saved}: audio, a transcript's JSON, or both. */
export function takeFiles(onFiles, onProblem) {
  function take(found) {
    const starts = paired(found);
    if (starts.length) onFiles(starts);
    else onProblem(new Error("there is no audio or video in that folder"));
  }

  for (const [button, input] of [
    [$("choose"), $("files")],
    [$("choose-folder"), $("folder")],
  ]) {
    button.onclick = () => input.click();
    input.onchange = () => {
      const found = Array.from(input.files, (file) => ({
        file,
        path: file.webkitRelativePath || file.name,
      }));
      input.value = ""; // so that the same file can be chosen again
      take(found);
    };
  }

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dragging");
    const items = Array.from(event.dataTransfer.items).filter(({ kind }) => kind === "file");
    const found = items.map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry) : { file, path: file.name };
    });
    Promise.all(found)
      .then((lists) => take(lists.flat()))
      .catch(onProblem);
  });
}

async function filesIn(entry) {
  const called = (object, method) =>
    new Promise((resolve, reject) => object[method](resolve, reject));
  if (entry.isFile) return [{ file: await called(entry, "file"), path: entry.fullPath.slice(1) }];
  const [reader, entries] = [entry.createReader(), []];
  // A reader gives a hundred entries at a time.
  for (let some; (some = await called(reader, "readEntries")).length;) entries.push(...some);
  return (await Promise.all(entries.map(filesIn))).flat();
}

/** A file that was given by itself is always tried. In a folder, only recordings are. */
function isWanted({ file, path }) {
  const [, ...within] = path.split("/");
  if (!within.length) return true;
  if (within.some((name) => name.startsWith("."))) return false;
  const ending = file.name.split(".").at(-1).toLowerCase();
  return (
    server.endings?.includes(ending) || /^(audio|video)\/(?!.*(mpegurl|scpls))/.test(file.type)
  );
}

/** talk.json goes with talk.mp3. If there is only one of each, their names do not matter. */
function paired(found) {
  found.sort((one, other) => one.path.localeCompare(other.path, undefined, { numeric: true }));
  const sources = found.filter((each) => !isJson(each) && isWanted(each));
  const saved = new Set(found.filter(isJson));
  const isOnePair = found.length === 2 && found.every(({ path }) => !path.includes("/"));
  const starts = sources.map(({ file, path }) => {
    const json = [...saved].find(
      (each) => isOnePair || [stem(path), path].includes(stem(each.path)),
    );
    saved.delete(json);
    return { source: file, saved: json?.file };
  });
  return [...starts, ...[...saved].filter(isWanted).map(({ file }) => ({ saved: file }))];
}
