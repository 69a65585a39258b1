---
# L4 nodes whose containers and wheels bring their own CUDA libraries.
nvidia_driver_version: 580
cuda_toolkit_version: none
