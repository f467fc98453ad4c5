// The one player, and its controls.

import { $, clock, setText } from "./dom.js";

const STEP = 3; // seconds
const NUDGE = 0.002; // seconds; a player may land just short of where it was sent

export const audio = $("audio");
let loaded = null;
let onTime = () => {};
let frame = 0;

export function load(sound = null, position = 0) {
  if (sound === loaded) return;
  loaded = sound;
  URL.revokeObjectURL(audio.src);
  if (sound) audio.src = URL.createObjectURL(sound);
  else audio.removeAttribute("src");
  audio.load();
  audio.onloadedmetadata = () => position && (audio.currentTime = position);
  $("player").hidden = !sound;
  show();
}

/** `listener` is called for every frame while it plays, and after a jump. */
export function watchTime(listener) {
  onTime = listener;
}

export function time() {
  return audio.currentTime + NUDGE;
}

export function duration() {
  return loaded ? audio.duration : NaN;
}

export function problem() {
  return audio.error && "this browser cannot play the sound";
}

export function seek(seconds) {
  audio.onloadedmetadata = null;
  audio.currentTime = Math.max(0, seconds + NUDGE);
}

export function play() {
  // It fails only if it is paused again at once, or with an error that `problem` reports.
  if (loaded) audio.play().catch(() => {});
}

export function toggle() {
  if (audio.paused) play();
  else audio.pause();
}

export function stepBack() {
  seek(audio.currentTime - STEP);
}

/** The player's own events come only four times a second, which would skip short words. */
function follow() {
  cancelAnimationFrame(frame);
  onTime(time());
  if (!audio.paused) frame = requestAnimationFrame(follow);
}

function show() {
  const [now, whole] = [audio.currentTime, duration() || 0];
  $("play").classList.toggle("playing", !audio.paused);
  $("play").ariaLabel = audio.paused ? "Play" : "Pause";
  setText($("time"), `${clock(now)} / ${clock(whole)}`);
  Object.assign($("position"), { max: Math.ceil(whole), value: now, ariaValueText: clock(now) });
}

for (const name of ["play", "seeking"]) audio.addEventListener(name, follow);
for (const name of ["play", "pause", "timeupdate", "durationchange"])
  audio.addEventListener(name, show);
$("position").oninput = ({ target }) => seek(target.valueAsNumber);
$("speed").onchange = ({ target }) =>
  (audio.defaultPlaybackRate = audio.playbackRate = Number(target.value));
