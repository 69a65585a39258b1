---
# Names, versions and dates are those of NVIDIA's manifests. <OWN> is a component's own version, <OWN_X> its major.
cuda:
  releases:
    - vars: {V: 11.8.0, MAX_GCC: "11", API: "11080", SM: 35 37 50 52 53 60 61 62 70 72 75 80 86 87 89 90}
      date: "2022-10-03"
      unlabelled: "1"
      components: {
        cuda_cccl: 11.8.89, cuda_cudart: 11.8.89, cuda_cuobjdump: 11.8.86, cuda_cupti: 11.8.87,
        cuda_cuxxfilt: 11.8.86, cuda_demo_suite: 11.8.86, cuda_documentation: 11.8.86, cuda_gdb: 11.8.86,
        cuda_memcheck: 11.8.86, cuda_nsight: 11.8.86, cuda_nvcc: 11.8.89, cuda_nvdisasm: 11.8.86,
        cuda_nvml_dev: 11.8.86, cuda_nvprof: 11.8.87, cuda_nvprune: 11.8.86, cuda_nvrtc: 11.8.89, cuda_nvtx: 11.8.86,
        cuda_nvvp: 11.8.87, cuda_profiler_api: 11.8.86, cuda_sanitizer_api: 11.8.86, fabricmanager: 520.61.05,
        libcublas: 11.11.3.6, libcufft: 10.9.0.58, libcufile: 1.4.0.31, libcurand: 10.3.0.86, libcusolver: 11.4.1.48,
        libcusparse: 11.7.5.86, libnpp: 11.8.0.86, libnvidia_nscq: 520.61.05, libnvjpeg: 11.9.0.86,
        nsight_compute: 2022.3.0.22, nsight_systems: 2022.4.2.1, nvidia_driver: 520.61.05, nvidia_fs: 2.13.5}
    - vars: {V: 12.1.1, MAX_GCC: "12", API: "12010", SM: 50 52 53 60 61 62 70 72 75 80 86 87 89 90}
      date: "2023-04-19"
      unlabelled: "1"
      components: {
        cuda_cccl: 12.1.109, cuda_cudart: 12.1.105, cuda_cuobjdump: 12.1.111, cuda_cupti: 12.1.105,
        cuda_cuxxfilt: 12.1.105, cuda_demo_suite: 12.1.105, cuda_documentation: 12.1.105, cuda_gdb: 12.1.105,
        cuda_nsight: 12.1.105, cuda_nvcc: 12.1.105, cuda_nvdisasm: 12.1.105, cuda_nvml_dev: 12.1.105,
        cuda_nvprof: 12.1.105, cuda_nvprune: 12.1.105, cuda_nvrtc: 12.1.105, cuda_nvtx: 12.1.105, cuda_nvvp: 12.1.105,
        cuda_opencl: 12.1.105, cuda_profiler_api: 12.1.105, cuda_sanitizer_api: 12.1.105, fabricmanager: 530.30.02,
        libcublas: 12.1.3.1, libcufft: 11.0.2.54, libcufile: 1.6.1.9, libcurand: 10.3.2.106, libcusolver: 11.4.5.107,
        libcusparse: 12.1.0.106, libnpp: 12.1.0.40, libnvidia_nscq: 530.30.02, libnvjitlink: 12.1.105,
        libnvjpeg: 12.2.0.2, libnvvm_samples: 12.1.105, nsight_compute: 2023.1.1.4, nsight_systems: 2023.1.2.43,
        nvidia_driver: 530.30.02, nvidia_fs: 2.15.3}
    - vars: {V: 12.4.1, MAX_GCC: "13", API: "12040", SM: 50 52 53 60 61 62 70 72 75 80 86 87 89 90}
      date: "2024-04-03"
      components: {
        cuda_cccl: 12.4.127, cuda_cudart: 12.4.127, cuda_cuobjdump: 12.4.127, cuda_cupti: 12.4.127,
        cuda_cuxxfilt: 12.4.127, cuda_demo_suite: 12.4.127, cuda_documentation: 12.4.127, cuda_gdb: 12.4.127,
        cuda_nsight: 12.4.127, cuda_nvcc: 12.4.131, cuda_nvdisasm: 12.4.127, cuda_nvml_dev: 12.4.127,
        cuda_nvprof: 12.4.127, cuda_nvprune: 12.4.127, cuda_nvrtc: 12.4.127, cuda_nvtx: 12.4.127, cuda_nvvp: 12.4.127,
        cuda_opencl: 12.4.127, cuda_profiler_api: 12.4.127, cuda_sanitizer_api: 12.4.127, fabricmanager: 550.54.15,
        imex: 550.54.15, libcublas: 12.4.5.8, libcufft: 11.2.1.3, libcufile: 1.9.1.3, libcurand: 10.3.5.147,
        libcusolver: 11.6.1.9, libcusparse: 12.3.1.170, libnpp: 12.2.5.30, libnvfatbin: 12.4.127,
        libnvidia_nscq: 550.54.15, libnvjitlink: 12.4.127, libnvjpeg: 12.3.1.117, nsight_compute: 2024.1.1.4,
        nsight_systems: 2023.4.4.54, nvidia_driver: 550.54.15, nvidia_fs: 2.19.7}
    - vars: {V: 13.0.2, MAX_GCC: "15", API: "13000", SM: 75 80 86 87 88 89 90 100 103 110 120 121}
      date: "2025-10-09"
      components: {
        cuda_cccl: 13.0.85, cuda_crt: 13.0.88, cuda_ctadvisor: 13.0.85, cuda_cudart: 13.0.96, cuda_culibos: 13.0.85,
        cuda_cuobjdump: 13.0.85, cuda_cupti: 13.0.85, cuda_cuxxfilt: 13.0.85, cuda_documentation: 13.0.85,
        cuda_gdb: 13.0.85, cuda_nsight: 13.0.85, cuda_nvcc: 13.0.88, cuda_nvdisasm: 13.0.85, cuda_nvml_dev: 13.0.87,
        cuda_nvprune: 13.0.85, cuda_nvrtc: 13.0.88, cuda_nvtx: 13.0.85, cuda_opencl: 13.0.85,
        cuda_profiler_api: 13.0.85, cuda_sandbox_dev: 13.0.85, cuda_sanitizer_api: 13.0.85, fabricmanager: 580.95.05,
        imex: 580.95.05, libcublas: 13.1.0.3, libcufft: 12.0.0.61, libcufile: 1.15.1.6, libcurand: 10.4.0.35,
        libcusolver: 12.0.4.66, libcusparse: 12.6.3.3, libnpp: 13.0.1.2, libnvfatbin: 13.0.85,
        libnvidia_nscq: 580.95.05, libnvjitlink: 13.0.88, libnvjpeg: 13.0.1.86, libnvptxcompiler: 13.0.88,
        libnvsdm: 580.95.05, libnvvm: 13.0.88, nsight_compute: 2025.3.1.4, nsight_systems: 2025.3.2.474,
        nvidia_driver: 580.95.05, nvidia_fs: 2.26.6}
  files:
    cuda_nvcc:
      bin/nvcc: <NVCC_PROGRAM>
      bin/nvcc.profile: "TOP = $(_HERE_)/..\nPATH += $(TOP)/nvvm/bin:$(_HERE_):\n"
    cuda_crt:
      include/crt/host_config.h: |
        #if __GNUC__ > <MAX_GCC>

        #error -- unsupported GNU version! gcc versions later than <MAX_GCC> are not supported!

        #endif /* __GNUC__ > <MAX_GCC> */
    libnvvm: {nvvm/bin/cicc: "#!/bin/sh\n", nvvm/libdevice/libdevice.10.bc: stand-in}
    cuda_cccl: {include/thrust/version.h: ""}
    cuda_cudart:
      include/cuda.h: "#define CUDA_VERSION <API>\n"
      include/cuda_runtime.h: ""
      lib/libcudart.so.<OWN>: "@library libcudart.so.<X>"
      lib/libcudart.so.<X>: -> libcudart.so.<OWN>
      lib/libcudart.so: -> libcudart.so.<X>
      lib/libcudart_static.a: "!<arch>\n"
      lib/stubs/libcuda.so: "@library libcuda.so.1"
    libcublas: &library
      include/<SHORT>.h: ""
      lib/<NAME>.so.<OWN>: "@library <NAME>.so.<OWN_X>"
      lib/<NAME>.so.<OWN_X>: -> <NAME>.so.<OWN>
      lib/<NAME>.so: -> <NAME>.so.<OWN_X>
      lib/<NAME>_static.a: "!<arch>\n"
    libcufft: *library
    libcurand: *library
    libcusolver: *library
    libcusparse: *library
    libnvjpeg: *library
    cuda_cuobjdump: {bin/cuobjdump: "#!/bin/sh\n"}
    cuda_gdb: {bin/cuda-gdb: "#!/bin/sh\n"}
    fabricmanager: {bin/nv-fabricmanager: "#!/bin/sh\n"}
    nvidia_driver:
      bin/nvidia-smi: "#!/bin/sh\n"
      lib/libcuda.so.<OWN>: "@libcuda"
      lib/libnvidia-ml.so.<OWN>: "@library libnvidia-ml.so.1"
  # Until a release lists the first, its files are in the second.
  split_from: {cuda_crt: cuda_nvcc, libnvvm: cuda_nvcc}

cudnn:
  releases:
    - {vars: {V: 8.9.7.29, PART: ops_infer}, date: "2024-03-15", cuda: ["11", "12"],
       components: {cudnn: <V>, cudnn_samples: <V>}}
    - {vars: {V: 9.1.0.70, PART: ops}, date: "2024-04-12", cuda: ["11", "12"],
       components: {cudnn: <V>}}
    - {vars: {V: 9.10.2.21, PART: ops}, date: "2025-06-06", cuda: ["11", "12"],
       components: {cudnn: <V>, cudnn_jit: <V>}}
    - {vars: {V: 9.28.1.4, PART: ops}, date: "2026-11-06", cuda: ["12", "13"],
       components: {cudnn: <V>, cudnn_jit: <V>}}
  files:
    cudnn:
      include/cudnn.h: &header "#include \"cudnn_version.h\"\n"
      include/cudnn_v<X>.h: *header
      include/cudnn_version.h: &version |
        #define CUDNN_MAJOR <X>
        #define CUDNN_MINOR <Y>
        #define CUDNN_PATCHLEVEL <Z>
      include/cudnn_version_v<X>.h: *version
      lib/libcudnn.so.<X>.<Y>.<Z>: "@library libcudnn.so.<X> <V>"
      lib/libcudnn.so.<X>: -> libcudnn.so.<X>.<Y>.<Z>
      lib/libcudnn.so: -> libcudnn.so.<X>
      lib/libcudnn_<PART>.so.<X>.<Y>.<Z>: "@library libcudnn_<PART>.so.<X> <V>"
      lib/libcudnn_<PART>.so.<X>: -> libcudnn_<PART>.so.<X>.<Y>.<Z>
      lib/libcudnn_<PART>.so: -> libcudnn_<PART>.so.<X>
      lib/libcudnn_<PART>_static.a: "!<arch>\n"
      lib/libcudnn_<PART>_static_v<X>.a: -> libcudnn_<PART>_static.a

cutensor:
  releases:
    - {vars: {V: 2.3.1.0}, date: "2025-09-04", cuda: ["12", "13"], components: {libcutensor: <V>}}
    - {vars: {V: 2.8.1.0}, date: "2026-09-28", cuda: ["12", "13"], components: {libcutensor: <V>}}
  files:
    libcutensor:
      include/cutensor.h: "#include <cutensor/types.h>\n"
      include/cutensor/types.h: ""
      lib/libcutensor.so.<X>.<Y>.<Z>: "@release versions.c libcutensor.so.<X> <V>"
      lib/libcutensor.so.<X>: -> libcutensor.so.<X>.<Y>.<Z>
      lib/libcutensor.so: -> libcutensor.so.<X>
      lib/libcutensor_static.a: "!<arch>\n"

cusparselt:
  releases:
    - {vars: {V: 0.8.1.1}, date: "2025-09-04", cuda: ["12", "13"], components: {libcusparse_lt: <V>}}
  files:
    libcusparse_lt:
      include/cusparseLt.h: ""
      lib/libcusparseLt.so.<V>: "@release versions.c libcusparseLt.so.<X> <V>"
      lib/libcusparseLt.so.<X>: -> libcusparseLt.so.<V>
      lib/libcusparseLt.so: -> libcusparseLt.so.<X>

nvshmem:
  releases:
    - {vars: {V: 3.4.5}, date: "2025-09-18", cuda: ["12", "13"], components: {libnvshmem: <V>}}
  files:
    libnvshmem:
      include/nvshmem.h: ""
      lib/libnvshmem_host.so.<V>: "@release versions.c libnvshmem_host.so.<X> <V>"
      lib/libnvshmem_host.so.<X>: -> libnvshmem_host.so.<V>
      lib/libnvshmem_host.so: -> libnvshmem_host.so.<X>
      lib/libnvshmem_device.a: "!<arch>\n"
