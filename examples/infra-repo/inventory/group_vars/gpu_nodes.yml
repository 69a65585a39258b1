---
cuda_toolkit_version: "13.0"
