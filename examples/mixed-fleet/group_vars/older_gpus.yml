---
# V100 nodes. `auto` would give CUDA 12.9; this code base wants 12.6.
cuda_toolkit_version: "12.6"
cudnn_version: "9.10"
