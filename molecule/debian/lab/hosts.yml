---
debian-a100:
  os: debian
  gpus: [a100, a100]
  nouveau: idle
