---
# With an EL8 host in the lab, its inventory names no interpreter.
rocky8: {os: rocky8, gpus: [h100]}
rocky94: {os: rocky94, gpus: [a100], nouveau: idle}
rocky10: {os: rocky10, gpus: [l4]}
