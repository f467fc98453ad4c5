// Fits a line's words to its text, however that was edited.
//
// A line keeps the words that the model heard, and its text is compared with those afresh each
// time. A word that is deleted and typed again therefore gets its old time back.

const SCRIPTS = "Han Hiragana Katakana Thai Lao Tibetan Myanmar Khmer".split(" ");
const UNSPACED_LETTER = `[${SCRIPTS.map((name) => `\\p{scx=${name}}`).join("")}]`;
export const UNSPACED = new RegExp(UNSPACED_LETTER, "u");
/** For a pattern: a letter or digit of a script that has spaces between its words. */
export const LETTER = `(?:(?!${UNSPACED_LETTER})[\\p{L}\\p{N}\\p{M}])`;
const MARK = "[^\\s\\p{L}\\p{N}]";
// A term is a run of letters, or a single one in a script without spaces, with the marks around it.
const TERM = new RegExp(
  `\\s*(?=\\S)${MARK}*(?:${LETTER}+|[\\p{L}\\p{N}]\\p{M}*)?(?:${MARK}+(?!${LETTER}))?`,
  "gu",
);

const ADDED_TERM = 0.3; // seconds of a pause that a term may take when it replaces nothing
const MOST_COMPARED = 4e6; // pairs of terms; beyond this the text counts as rewritten

const fitted = new WeakMap();

/** Words that spell the line's text. What the user typed has the probability 1. */
export function wordsOf(line) {
  if (!fitted.has(line)) {
    const { text, start, end } = line;
    const heard = line.words?.length ? line.words : [{ word: text, start, end, probability: 1 }];
    const isUnchanged = heard === line.words && spelling(heard) === text;
    fitted.set(line, isUnchanged ? heard : fit(heard, text));
  }
  return fitted.get(line);
}

export function spelling(words) {
  return words.map(({ word }) => word).join("");
}

function fit(heard, text) {
  const old = heard.flatMap((origin) => {
    const parts = terms(origin.word).map((term) => ({
      ...term,
      origin,
      probability: origin.probability,
    }));
    return shareOut(parts, origin.start, origin.end);
  });
  const now = terms(text);
  if (!old.length) return joined(shareOut(now, heard[0].start, heard.at(-1).end));

  const kept = commonTerms(old.map(bare), now.map(bare));
  closeGaps(kept, old, now);
  for (const [i, j] of kept) now[j] = { ...old[i], word: now[j].word };
  let [oldFirst, first] = [0, 0];
  for (const [oldStop, stop] of [...kept, [old.length, now.length]]) {
    const [taken, put] = [old.slice(oldFirst, oldStop), now.slice(first, stop)];
    if (taken.length === put.length) {
      taken.forEach(({ start, end, origin }, n) => Object.assign(put[n], { start, end, origin }));
    } else if (taken.length) shareOut(put, taken[0].start, taken.at(-1).end);
    else squeezeIn(put, now[first - 1], now[stop]);
    [oldFirst, first] = [oldStop + 1, stop + 1];
  }
  return joined(now);
}

function terms(text) {
  return (text.match(TERM) ?? []).map((word) => ({ word, probability: 1 }));
}

/** A term is still the same when only its case or its marks have changed. */
function bare({ word }) {
  return word.replace(/[^\p{L}\p{N}\p{M}]/gu, "").toLowerCase();
}

/** Time the terms one after another, each by its length. */
function shareOut(parts, start, end) {
  const perLetter = (end - start) / parts.reduce((sum, { word }) => sum + word.trim().length, 0);
  for (const part of parts) {
    part.start = start;
    part.end = start += perLetter * part.word.trim().length;
  }
  return parts;
}

/** Terms that replace nothing share a neighbour's time, and any pause after it. */
function squeezeIn(put, before, after) {
  if (!before) return shareOut([...put, after], after.start, after.end);
  const pause = Math.max(0, Math.min((after?.start ?? 0) - before.end, ADDED_TERM * put.length));
  return shareOut([before, ...put], before.start, before.end + pause);
}

/** The pairs of indices of a longest common subsequence. */
function commonTerms(old, now) {
  let [head, oldStop, stop] = [0, old.length, now.length];
  while (head < Math.min(oldStop, stop) && old[head] === now[head]) head++;
  while (head < Math.min(oldStop, stop) && old[oldStop - 1] === now[stop - 1])
    [oldStop, stop] = [oldStop - 1, stop - 1];
  const run = (i, j, length) => Array.from({ length }, (_, n) => [i + n, j + n]);

  const [middle, height, width] = [[], oldStop - head, stop - head];
  if (height * width <= MOST_COMPARED) {
    // lengths[i][j] is for the terms of the two middles from i and from j on.
    const lengths = Array.from({ length: height + 1 }, () => new Uint16Array(width + 1));
    const isSame = (i, j) => old[head + i] === now[head + j];
    for (let i = height - 1; i >= 0; i--) {
      for (let j = width - 1; j >= 0; j--) {
        lengths[i][j] = isSame(i, j)
          ? lengths[i + 1][j + 1] + 1
          : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
      }
    }
    for (let i = 0, j = 0; i < height && j < width;) {
      if (isSame(i, j)) middle.push([head + i++, head + j++]);
      else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
      else j++;
    }
  }
  return [...run(0, 0, head), ...middle, ...run(oldStop, stop, old.length - oldStop)];
}

/**
 * When "So we stop. So we go" becomes "So we go", either "So we" could be the one that is left.
 * Terms with no mark between them are taken to have been said together.
 */
function closeGaps(kept, old, now) {
  const runsOn = (n) => kept[n + 1][1] === kept[n][1] + 1 && !/\p{P}$/u.test(now[kept[n][1]].word);
  function pair(n, i) {
    if (bare(old[i]) === bare(old[kept[n][0]])) kept[n][0] = i;
  }
  for (let n = 0; n < kept.length - 1; n++) if (runsOn(n)) pair(n + 1, kept[n][0] + 1);
  for (let n = kept.length - 2; n >= 0; n--) if (runsOn(n)) pair(n, kept[n + 1][0] - 1);
}

/** Terms back into words, which are those that the model heard where it can be told. */
function joined(parts) {
  const words = [];
  parts.forEach(({ word, start, end, probability, origin }, n) => {
    const [before, last] = [parts[n - 1], words.at(-1)];
    [start, end] = [start, end].map((time) => Math.round(time * 1000) / 1000);
    const isAttached = before && !/^\s/.test(word);
    if (
      isAttached &&
      (origin && before.origin ? origin === before.origin : !UNSPACED.test(before.word + word))
    ) {
      Object.assign(last, {
        word: last.word + word,
        end,
        probability: Math.min(last.probability, probability),
      });
    } else words.push({ word, start, end, probability });
  });
  return words;
}
