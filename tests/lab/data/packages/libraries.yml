---
# NCCL and TensorRT have CUDA in their version. NCCL's relations follow the debs of 2.28.3 on a real host.
- repos: &debs [ubuntu2404, debian12]
  each: &nccl [{V: 2.27.7, CUDA: "12.9"}, {V: 2.27.7, CUDA: "13.0"}, {V: 2.28.3, CUDA: "12.9"},
               {V: 2.28.3, CUDA: "13.0"}, {V: 2.30.7, CUDA: "13.3"}]
  defaults: {version: <V>-1+cuda<CUDA>}
  packages:
    libnccl2: &nccl-runtime
      files:
        <LIB>/libnccl.so.<V>: "@release libnccl.c libnccl.so.2 <V>"
        <LIB>/libnccl.so.2: -> libnccl.so.<V>
    libnccl-dev:
      depends: libnccl2 (= <V>-1+cuda<CUDA>)
      files: &nccl-headers {/usr/include/nccl.h: "", <LIB>/libnccl.so: -> libnccl.so.2}
- repos: [rhel9]
  each: *nccl
  defaults: {version: <V>-1+cuda<CUDA>}
  packages:
    libnccl: *nccl-runtime
    libnccl-devel: {depends: libnccl (= <V>-1+cuda<CUDA>), files: *nccl-headers}

- repos: &all [ubuntu2404, debian12, rhel9]
  each:
    - {V: 10.16.1.11, BUILD: 1+cuda12.9, in: *debs}
    - {V: 10.16.1.11, BUILD: 1+cuda13.2, in: *debs}
    - {V: 11.1.0.106, BUILD: 1+cuda13.3, in: *debs}
    - {V: 11.3.0.99, BUILD: 1.cuda13.4, in: [rhel9]}
  vars: {SAME: (= <V>-<BUILD>)}
  defaults: {version: <V>-<BUILD>}
  packages:
    libnvinfer<X>:
      files:
        <LIB>/libnvinfer.so.<X>.<Y>.<Z>: "@release versions.c libnvinfer.so.<X> <V>"
        <LIB>/libnvinfer.so.<X>: -> libnvinfer.so.<X>.<Y>.<Z>
    libnvinfer-plugin<X>: &on-nvinfer {depends: libnvinfer<X> <SAME>}
    libnvinfer-lean<X>: {}
    libnvonnxparsers<X>: *on-nvinfer
    libnvinfer-bin: {depends: "libnvinfer<X> <SAME>, libnvinfer-lean<X> <SAME>", files: {/usr/bin/trtexec: "#!/bin/sh\n"}}
    libnvinfer-headers-<DEV>: {files: {<INCLUDE>/NvInfer.h: ""}}
    libnvinfer-safe-headers-<DEV>: {}
    libnvinfer-headers-plugin-<DEV>: {depends: libnvinfer-headers-<DEV> <SAME>}
    libnvinfer-<DEV>:
      depends: libnvinfer<X> <SAME>, libnvinfer-headers-<DEV> <SAME>, libnvinfer-safe-headers-<DEV> <SAME>
    libnvinfer-plugin-<DEV>: {depends: "libnvinfer-plugin<X> <SAME>, libnvinfer-headers-plugin-<DEV> <SAME>"}
    libnvonnxparsers-<DEV>: {depends: "libnvonnxparsers<X> <SAME>, libnvinfer-<DEV> <SAME>"}

# These have CUDA's major in their name, and a folder for it in which the loader does not look.
- repos: *all
  each:
    - {V: 2.6.0.4, STEM: libcutensor2, FOLDER: libcutensor, FILE: libcutensor}
    - {V: 2.8.1.0, STEM: libcutensor2, FOLDER: libcutensor, FILE: libcutensor}
    - {V: 0.9.1.1, STEM: libcusparselt0, FOLDER: libcusparseLt, FILE: libcusparseLt}
    - {V: 3.7.2, STEM: libnvshmem3, FOLDER: nvshmem, FILE: libnvshmem_host, STATIC: "1"}
  variants: [{C: "12"}, {C: "13"}]
  vars: {AT: <LIB>/<FOLDER>/<C>/<FILE>.so}
  defaults: {version: <V>-1}
  packages:
    <STEM>-cuda-<C>:
      files:
        <AT>.<V>: "@release versions.c <FILE>.so.<X> <V>"
        <AT>.<X>: -> <FILE>.so.<V>
    <STEM>-<DEV>-cuda-<C>: {depends: <STEM>-cuda-<C> (= <V>-1), files: {<AT>: -> <FILE>.so.<X>}}
    <STEM>-static-cuda-<C>: {if: STATIC, depends: <STEM>-<DEV>-cuda-<C> (= <V>-1)}
