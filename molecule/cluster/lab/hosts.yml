---
# The minor numbers are not in the order of the PCI bus.
gpu01: {os: slurm, gpus: [h100, h100], minors: [1, 0]}
head: {os: slurm}
