---
ubuntu-h100:
  os: ubuntu
  gpus: [h100, h100]
  nouveau: idle
