// Text that follows a player, and steers it. Whatever the server says is only ever set as text.

const PATIENCE = 4000; // ms after the reader scrolls in which the text stays where they put it
const NUDGE = 0.002; // s; a player may land just short of where it was sent

export function clock(seconds) {
  const text = new Date(Math.floor(seconds) * 1000).toISOString().slice(11, 19);
  return text.replace(/^0(0:0?)?/, "");
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function line(start, ...children) {
  const text = Object.assign(element("p", "", ...children), { dir: "auto" });
  return element("div", "line", element("time", "", clock(start)), text);
}

export class Transcript {
  #box;
  #audio;
  #words = []; // {start, span, line}, in order
  #current = -1;
  #open = null; // the line that is still being spoken
  #scrolledAt = -Infinity;
  #frame = 0;

  constructor(box, audio) {
    this.#box = box;
    this.#audio = audio;
    box.onclick = (event) => this.#click(event);
    box.onkeydown = (event) => this.#press(event);
    box.onwheel = box.ontouchmove = box.onpointerdown = () => (this.#scrolledAt = performance.now());
    audio.onplay = audio.onseeking = () => this.#follow();
  }

  clear() {
    this.#box.replaceChildren();
    this.#box.hidden = true;
    this.#words = [];
    this.#current = -1;
    this.#open = null;
  }

  add(segment) {
    if (!segment.text.trim()) return;
    const words = segment.words?.length ? segment.words : [{ ...segment, word: segment.text }];
    const row = line(segment.start);
    for (const { word, start } of words) {
      const span = element("span", "word", word.trimStart());
      span.dataset.index = this.#words.length;
      this.#words.push({ start, span, line: row });
      row.lastChild.append(word.match(/^\s*/)[0], span);
    }
    this.#box.insertBefore(row, this.#open);
    this.#box.hidden = false;
  }

  /** Show the words that belong to no segment yet. */
  setOpenLine(final, provisional) {
    const join = (words) => words.map(({ word }) => word).join("");
    const first = final[0] ?? provisional[0];
    this.#open?.remove();
    this.#open = null;
    if (first) {
      const guess = element("span", "provisional", join(provisional));
      this.#open = this.#box.appendChild(line(first.start, join(final), guess));
      this.#box.hidden = false;
    }
    if (this.#mayScroll()) this.#box.scrollTop = this.#box.scrollHeight;
  }

  #mayScroll() {
    return performance.now() - this.#scrolledAt > PATIENCE;
  }

  /** The player's own events come only four times a second, which would skip short words. */
  #follow() {
    const time = this.#audio.currentTime + NUDGE;
    const index = this.#words.findLastIndex(({ start }) => start <= time);
    // Of several words with one time, the one that was chosen stays marked.
    if (this.#words[index]?.start !== this.#words[this.#current]?.start) this.#mark(index);
    cancelAnimationFrame(this.#frame);
    if (!this.#audio.paused) this.#frame = requestAnimationFrame(() => this.#follow());
  }

  #mark(index) {
    this.#words[this.#current]?.span.removeAttribute("aria-current");
    this.#current = index;
    const span = this.#words[index]?.span;
    if (!span) return;
    span.setAttribute("aria-current", "true");
    const box = this.#box;
    const top = span.offsetTop - box.scrollTop;
    if (this.#mayScroll() && (top < 0 || top + 2 * span.offsetHeight > box.clientHeight)) {
      box.scrollTop = span.offsetTop - box.clientHeight / 3;
    }
  }

  #seek(index) {
    if (!this.#words[index]) return;
    this.#mark(index);
    this.#audio.currentTime = this.#words[index].start + NUDGE;
  }

  #play() {
    // It fails only if it is paused again at once, or with an error that the card reports.
    if (!this.#audio.hidden) this.#audio.play().catch(() => {});
  }

  #click({ target }) {
    const word = target.matches("time") ? target.parentNode.querySelector(".word") : target;
    if (!word?.matches(".word") || !getSelection().isCollapsed) return;
    this.#seek(Number(word.dataset.index));
    this.#play();
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const row = this.#words[this.#current]?.line;
    const firstOf = (other) => Number(other?.querySelector(".word")?.dataset.index);
    const forward = row?.lastChild.matches(":dir(rtl)") ? -1 : 1;
    const targets = {
      ArrowRight: this.#current + forward,
      ArrowLeft: this.#current - forward,
      ArrowDown: row ? firstOf(row.nextSibling) : 0,
      ArrowUp: firstOf(row?.previousSibling ?? row),
      Home: 0,
      End: this.#words.length - 1,
    };
    if (event.key in targets) {
      this.#scrolledAt = -Infinity;
      this.#seek(targets[event.key]);
    } else if (event.key === " " || event.key === "Enter") {
      if (this.#audio.paused) this.#play();
      else this.#audio.pause();
    } else return;
    event.preventDefault();
  }
}
