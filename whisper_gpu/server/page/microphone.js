// The microphone as blocks of 16-bit PCM.

const REASONS = {
  NotAllowedError: "The microphone is blocked. Allow it in the browser's settings for this site.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone is in use by another program.",
};

export class Microphone {
  /** Called with each block, an Int16Array. */
  onBlock = () => {};

  static async open() {
    if (!window.isSecureContext) {
      throw new Error("Browsers give the microphone only to pages on localhost or HTTPS.");
    }
    // At the device's rate: Firefox cannot resample a microphone.
    const context = new AudioContext();
    try {
      await context.audioWorklet.addModule("page/capture.js");
      return new Microphone(context, await navigator.mediaDevices.getUserMedia({ audio: true }));
    } catch (error) {
      context.close();
      throw new Error(REASONS[error.name] ?? error.message);
    }
  }

  constructor(context, stream) {
    this.rate = context.sampleRate;
    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const node = new AudioWorkletNode(context, "capture", mono);
    const source = context.createMediaStreamSource(stream);
    source.connect(node);

    this.stop = () => node.port.postMessage("flush");
    stream.getAudioTracks()[0].onended = this.stop; // unplugged
    /** Resolves after the last block. */
    this.stopped = new Promise((resolve) => {
      node.port.onmessage = ({ data: block }) => {
        if (block) return this.onBlock(block);
        node.port.onmessage = null;
        source.disconnect();
        stream.getTracks().forEach((track) => track.stop());
        context.close();
        resolve();
      };
    });
  }
}

/** From 0 at -60 dB to 1 at full scale. */
export function level(block) {
  const peak = block.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1);
  return Math.max(0, 1 + Math.log10(peak / 32768) / 3);
}

/** A WAV file of Blobs of samples. */
export function wav(blocks, rate) {
  const size = blocks.reduce((sum, block) => sum + block.size, 0);
  const long = (...values) => new Uint32Array(values);
  const short = (...values) => new Uint16Array(values);
  const format = [long(16), short(1, 1), long(rate, 2 * rate), short(2, 16)]; // PCM, mono, 16 bits
  const header = ["RIFF", long(36 + size), "WAVE", "fmt ", ...format, "data", long(size)];
  return new Blob([...header, ...blocks], { type: "audio/wav" });
}
