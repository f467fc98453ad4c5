services:
  whisper-gpu:
    build: .
    command: [serve, --host, 0.0.0.0, --unload_after, "600", --access_log]
    environment:
      WHISPER_GPU_API_KEY: ${WHISPER_GPU_API_KEY:?set it to the key that clients must send}
    ports:
      - 127.0.0.1:8000:8000 # drop the address to let other machines in
    volumes:
      - models:/models
    init: true # as process 1, the server would ignore SIGTERM until its model has loaded
    restart: unless-stopped # the server exits when its GPU fails
    stop_grace_period: 5m # for the requests in flight
    deploy: # remove this to run on the CPU
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  models:
