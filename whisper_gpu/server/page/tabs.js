// Only one tab has the work at a time, or two would write over each other's edits.
//
// A new tab claims it. The tab that had it steps back, unless it is busy: then the new one does.

const REPLY_TIME = 300; // ms

/** Resolves once no other tab has objected. `stepBack` is told whether the other tab is busy. */
export function claim(isBusy, stepBack) {
  const channel = new BroadcastChannel("whisper-gpu");
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, REPLY_TIME);
    channel.onmessage = ({ data }) => {
      if (data === "claim" && isBusy()) return channel.postMessage("busy");
      clearTimeout(timer);
      channel.close();
      stepBack(data === "busy");
    };
    channel.postMessage("claim");
  });
}
