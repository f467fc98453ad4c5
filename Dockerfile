# torch's wheel brings the CUDA libraries, so the host needs only NVIDIA's driver and its
# Container Toolkit. docs/server.md describes the image.
FROM python:3.12-slim-bookworm

# Triton compiles its launchers with a C compiler when the server first starts.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[server]"

RUN useradd --create-home --uid 1000 whisper && install -d -o whisper -g whisper /models
USER 1000

ENV HF_HOME=/models TRITON_CACHE_DIR=/models/triton
VOLUME /models
EXPOSE 8000

# The port opens once the model is loaded, which the first time includes its download.
HEALTHCHECK --interval=30s --timeout=10s --start-period=15m \
    CMD ["python", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)"]

ENTRYPOINT ["whisper-gpu"]
CMD ["serve", "--host", "0.0.0.0"]
