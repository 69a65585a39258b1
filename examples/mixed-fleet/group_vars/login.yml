---
# No GPU here, but people compile for the training nodes.
nvidia_driver_version: none
gpufleet_assume_gpus: H100
