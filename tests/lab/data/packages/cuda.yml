---
# Components have numbers of their own. Those of 12.9.1 and 13.0.2 are from NVIDIA's manifests; the rest are near.
- repos: [ubuntu2404, debian12, debian13, rhel9]
  each:
    - {V: 12.6.3, NVCC: 12.6.85, RT: 12.6.77, BLAS: 12.6.4.1, DRIVER: 560.35.05, SM: <TO_HOPPER>,
       in: &old [ubuntu2404, debian12, rhel9]}
    - {V: 12.8.1, NVCC: 12.8.93, RT: 12.8.90, BLAS: 12.8.4.1, DRIVER: 570.124.06, SM: <TO_HOPPER> 100 101 120,
       in: *old}
    - {V: 12.9.1, NVCC: 12.9.86, RT: 12.9.79, BLAS: 12.9.1.4, DRIVER: 575.57.08, CCCL: 12.9.27,
       SM: <TO_HOPPER> 100 101 103 120 121, in: *old}
    - {V: 13.0.0, NVCC: 13.0.48, RT: 13.0.48, BLAS: 13.0.0.19, DRIVER: 580.65.06, NVVM: libnvvm, in: *old}
    - {V: 13.0.2, NVCC: 13.0.88, RT: 13.0.96, BLAS: 13.1.0.3, DRIVER: 580.95.05, NVVM: libnvvm, CCCL: 13.0.85,
       TOOL: 13.0.85, NVML: 13.0.87, in: *old}
    - {V: 13.1.1, NVCC: 13.1.115, RT: 13.1.80, BLAS: 13.2.1.1, DRIVER: 590.48.01, NVVM: libnvvm}
    - {V: 13.2.2, NVCC: 13.2.86, RT: 13.2.86, BLAS: 13.4.1.3, DRIVER: 595.71.05, NVVM: libnvvm}
    - {V: 13.5.0, NVCC: 13.5.37, RT: 13.5.37, BLAS: 13.5.0.0, DRIVER: "620", NVVM: libnvvm}
  vars:
    S: <X>-<Y>
    HOME: /usr/local/cuda-<X>.<Y>
    TARGET: <HOME>/targets/x86_64-linux
    NVVM: cuda-nvvm
    CCCL: <RT>
    TOOL: <RT>
    NVML: <RT>
    SM: 75 80 86 87 88 89 90 100 103 110 120 121  # the architectures that nvcc knows
    TO_HOPPER: 50 52 53 60 61 62 70 72 75 80 86 87 89 90
    COMMON: cuda-toolkit-config-common, cuda-toolkit-<X>-config-common, cuda-toolkit-<S>-config-common
  defaults: {version: <V>-1}
  packages:
    cuda: {depends: cuda-<S> (>= <V>)}
    cuda-<S>: {depends: "cuda-runtime-<S> (>= <V>), cuda-toolkit-<S> (>= <V>)"}
    cuda-runtime-<S>: {depends: "cuda-libraries-<S> (>= <V>), nvidia-open (>= <DRIVER>)"}
    cuda-compat-<S>:
      version: <DRIVER>-1
      files:
        <HOME>/compat/libcuda.so.<DRIVER>: "@libcuda"
        <HOME>/compat/libcuda.so.1: -> libcuda.so.<DRIVER>
    cuda-toolkit: {depends: cuda-toolkit-<S> (>= <V>)}
    cuda-toolkit-<X>: {depends: cuda-toolkit-<S> (>= <V>)}
    cuda-toolkit-<S>:
      depends: >-
        cuda-compiler-<S> (>= <V>), cuda-libraries-<S> (>= <V>), cuda-libraries-<DEV>-<S> (>= <V>),
        cuda-tools-<S> (>= <V>), cuda-nvml-<DEV>-<S> (>= <NVML>)
      files:
        <HOME>/version.json: |
          {
             "cuda" : {"name" : "CUDA SDK", "version" : "<V>"},
             "cuda_cudart" : {"name" : "CUDA Runtime (cudart)", "version" : "<RT>"},
             "cuda_nvcc" : {"name" : "CUDA NVCC", "version" : "<NVCC>"},
             "nvidia_driver" : {"name" : "NVIDIA Linux Driver", "version" : "<DRIVER>"}
          }
    cuda-compiler-<S>: {depends: "cuda-nvcc-<S> (>= <NVCC>), cuda-crt-<S> (>= <NVCC>), <NVVM>-<S> (>= <NVCC>)"}
    cuda-minimal-build-<S>:
      depends: cuda-compiler-<S> (>= <V>), cuda-cudart-<DEV>-<S> (>= <RT>), cuda-cccl-<S> (>= <CCCL>)
    cuda-libraries-<S>: {depends: "cuda-cudart-<S> (>= <RT>), libcublas-<S> (>= <BLAS>)"}
    cuda-libraries-<DEV>-<S>:
      depends: cuda-cudart-<DEV>-<S> (>= <RT>), cuda-cccl-<S> (>= <CCCL>), libcublas-<DEV>-<S> (>= <BLAS>)
    cuda-tools-<S>: {depends: cuda-command-line-tools-<S> (>= <V>)}
    cuda-command-line-tools-<S>: {depends: "cuda-nvdisasm-<S> (>= <TOOL>), cuda-nvtx-<S> (>= <TOOL>)"}
    cuda-nvdisasm-<S>: {version: <TOOL>-1, files: {<HOME>/bin/nvdisasm: "#!/bin/sh\n"}}
    cuda-nvtx-<S>: {version: <TOOL>-1, files: {<TARGET>/include/nvtx3/nvToolsExt.h: ""}}
    cuda-nvml-<DEV>-<S>: {version: <NVML>-1, files: {<TARGET>/include/nvml.h: ""}}
    cuda-nvcc-<S>:
      version: <NVCC>-1
      depends: cuda-cudart-<DEV>-<S>, cuda-crt-<S>, <NVVM>-<S>, <COMPILER>
      files: {<HOME>/bin/nvcc: <NVCC_PROGRAM>}
    cuda-crt-<S>:
      version: <NVCC>-1
      depends: cuda-cudart-<DEV>-<S>, <COMPILER>
      files: {<TARGET>/include/crt/host_config.h: "", <TARGET>/include/crt/host_defines.h: ""}
    <NVVM>-<S>: {version: <NVCC>-1, depends: "cuda-toolkit-config-common, cuda-toolkit-<S>-config-common"}
    cuda-cccl-<S>: {version: <CCCL>-1}
    cuda-cudart-<S>:
      version: <RT>-1
      depends: <COMMON>
      files:
        <TARGET>/lib/libcudart.so.<RT>: "@library libcudart.so.<X>"
        <TARGET>/lib/libcudart.so.<X>: -> libcudart.so.<RT>
        <HOME>/lib64: -> targets/x86_64-linux/lib
    cuda-cudart-<DEV>-<S>:
      version: <RT>-1
      depends: cuda-cudart-<S> (>= <RT>), cuda-cccl-<S>
      files:
        <TARGET>/include/cuda_runtime.h: ""
        <TARGET>/lib/libcudart.so: -> libcudart.so.<X>
        <HOME>/include: -> targets/x86_64-linux/include
    libcublas-<S>:
      version: <BLAS>-1
      depends: <COMMON>
      files:
        <TARGET>/lib/libcublas.so.<BLAS>: "@library libcublas.so.<X>"
        <TARGET>/lib/libcublas.so.<X>: -> libcublas.so.<BLAS>
    libcublas-<DEV>-<S>: {version: <BLAS>-1, depends: libcublas-<S> (>= <BLAS>), files: {<TARGET>/include/cublas.h: ""}}
    cuda-toolkit-config-common:
      version: <RT>-1
      arch: all
      files: {/etc/ld.so.conf.d/000_cuda.conf: "/usr/local/cuda/targets/x86_64-linux/lib\n"}
    cuda-toolkit-<X>-config-common:
      version: <RT>-1
      arch: all
      files: {/etc/ld.so.conf.d/cuda-<X>.conf: "/usr/local/cuda-<X>/targets/x86_64-linux/lib\n"}
    cuda-toolkit-<S>-config-common:
      version: <RT>-1
      arch: all
      files: {<HOME>/README: stand-in}
      after_install: |
        update-alternatives --install /usr/local/cuda cuda <HOME> <X><Y>
        update-alternatives --install /usr/local/cuda-<X> cuda-<X> <HOME> <X><Y>
      before_remove: |
        update-alternatives --remove cuda <HOME>
        update-alternatives --remove cuda-<X> <HOME>
