"""The options that name a whole stack."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  driver_version:
    description: As O(gpufleet.nvidia.nvidia_driver#module:version).
    type: raw
    default: auto
  toolkit_version:
    description: As the variable C(cuda_toolkit_version), so a version, a mapping, or a list of them.
    type: raw
    default: auto
  toolkit_components:
    description: As O(gpufleet.nvidia.cuda_toolkit#module:components), for entries that name none.
    type: list
    elements: str
    choices: [full, compiler, runtime, development]
    default: [full]
  modulefiles:
    description: As O(gpufleet.nvidia.cuda_toolkit#module:modulefiles).
    type: path
  cudnn_version:
    description: A version, or a mapping from toolkit to version.
    type: raw
    default: auto
  cudnn_components:
    description: As O(gpufleet.nvidia.cudnn_install#module:components).
    type: list
    elements: str
    choices: [runtime, headers, static]
    default: [runtime, headers]
  by_family:
    description: For C(ubuntu), C(debian) or C(el), a C(driver_version), C(source) or C(kernel_modules) of its own.
    type: dict
  framework:
    description: Pip requirements for PyTorch, TensorFlow or JAX, one or a list, such as V(torch==2.8).
    type: raw
"""
