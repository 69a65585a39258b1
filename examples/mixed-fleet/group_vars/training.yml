---
# H100 nodes that compile extensions against two toolkits. The first is the default.
cuda_toolkit_version: ["13.0", "12.9"]
cudnn_version: {"13": auto, "12": none}
gpufleet_allow_reboot: true
