"""The rates and lengths that Whisper was trained with."""

SAMPLE_RATE = 16_000  # Hz
N_FFT = 400  # samples under one frame: 25 ms
HOP_LENGTH = 160  # samples between two frames: 10 ms
WINDOW_SECONDS = 30

N_SAMPLES = WINDOW_SECONDS * SAMPLE_RATE  # in a window
N_FRAMES = N_SAMPLES // HOP_LENGTH  # mel frames in a window
FRAMES_PER_SECOND = SAMPLE_RATE // HOP_LENGTH
