---
ubuntu-1: &ubuntu {os: ubuntu, gpus: [h100, h100], nvswitch: true}
ubuntu-2: *ubuntu
ubuntu-3: *ubuntu
rocky-1: &rocky {os: rocky, gpus: [a100], nvswitch: true}
rocky-2: *rocky
rocky-3: *rocky
head: {os: slurm}
