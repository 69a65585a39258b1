---
rocky-v100:
  os: rocky
  gpus: [v100, v100]
  nouveau: idle
