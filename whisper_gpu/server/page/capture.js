// Runs on the audio thread, and posts the microphone's sound as 16-bit PCM, ten blocks a second.

class Capture extends AudioWorkletProcessor {
  block = new Int16Array(Math.round(sampleRate / 10));
  filled = 0;

  constructor() {
    super();
    this.port.onmessage = () => {
      this.flush();
      this.port.postMessage(null); // tells the page that it has everything
    };
  }

  flush() {
    this.port.postMessage(this.block.slice(0, this.filled));
    this.filled = 0;
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      this.block[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === this.block.length) this.flush();
    }
    return true;
  }
}

registerProcessor("capture", Capture);
