# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
x-cuda: &cuda
  build:
    args:
      TORCH: ${TORCH:-cuda} # Such as cu126, for an older driver or GPU.
  environment:
    COUNTERFLOW_DEVICE: cuda # Not 'auto', so that a missing GPU is an error and not a slow server.
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  train: *cuda
  api: *cuda
