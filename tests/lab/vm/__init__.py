"""A QEMU machine with real firmware, kernels and NVIDIA's real driver. It needs no KVM."""
