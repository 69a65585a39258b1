---
# C is the CUDA major, and BUILT the minor in the meta package's name. Before SPLIT, headers are in the dev package.
# Provides and conflicts follow the debs of 9.14.0.64 on a real host. The rpms are taken to be alike.
- repos: [ubuntu2404, debian12, debian13, rhel9]
  each:
    - {V: 9.3.0.75, C: "12", BUILT: "6", in: &old [ubuntu2404, debian12, rhel9]}
    - {V: 9.10.2.21, C: "12", BUILT: "9", SPLIT: "1", in: *old}
    - {V: 9.14.0.64, C: "13", BUILT: "0", SPLIT: "1", in: *old}
    - {V: 9.14.0.64, C: "12", BUILT: "9", SPLIT: "1", in: *old}
    - {V: 9.28.1.4, C: "13", BUILT: "5", SPLIT: "1"}
    - {V: 9.28.1.4, C: "12", BUILT: "9", SPLIT: "1", in: *old}
  vars: {SHORT: <X>.<Y>.<Z>, SAME: (= <V>-1)}
  defaults: {version: <V>-1}
  packages:
    libcudnn9-cuda-<C>:
      provides: libcudnn9
      conflicts: libcudnn9
      parts: [cudnn-library]
      files: {/usr/share/lab/cudnn-for-cuda-<C>: read by the stand-in library}
    libcudnn9-headers-cuda-<C>:
      if: SPLIT
      provides: libcudnn9-headers
      conflicts: libcudnn8-<DEV>, libcudnn9-headers
      parts: [cudnn-headers]
    libcudnn9-static-cuda-<C>:
      depends: libcudnn9-<DEV>-cuda-<C> <SAME>
      files: {<LIB>/libcudnn_graph_static_v9.a: "!<arch>\n"}
    cudnn9-cuda-<C>-<BUILT>:
      depends: libcudnn9-cuda-<C> <SAME>, libcudnn9-<DEV>-cuda-<C> <SAME>, libcudnn9-static-cuda-<C> <SAME>
    cudnn9-cuda-<C>: {depends: cudnn9-cuda-<C>-<BUILT> (>= <V>), provides: cudnn-cuda-<C>}
    libcudnn9-samples: {arch: all}
    cudnn9: {version: <SHORT>-1, depends: "cudnn9-cuda-<C> (>= <V>), libcudnn9-samples (>= <V>)"}
    cudnn: {version: <SHORT>-1, depends: cudnn9 (>= <SHORT>)}
    libcudnn9-<DEV>-cuda-<C>:
      if: SPLIT
      depends: libcudnn9-cuda-<C> <SAME>, libcudnn9-headers-cuda-<C> <SAME>
      provides: libcudnn9-<DEV>
      conflicts: libcudnn9-<DEV>, libcudnn9-jit, libcudnn9-jit-<DEV>, libcudnn9-jit-static
      files: {<LIB>/libcudnn.so: -> libcudnn.so.9}

- repos: *old
  each: [{V: 9.3.0.75}]
  packages:
    libcudnn9-<DEV>-cuda-12:
      version: <V>-1
      depends: libcudnn9-cuda-12 (= <V>-1)
      conflicts: libcudnn9-headers
      parts: [cudnn-headers]
      files: {<LIB>/libcudnn.so: -> libcudnn.so.9}

# cuDNN 8 has the CUDA variant in its version.
- repos: [rhel9]
  each: [{V: 8.9.7.29, CUDA: "11.8"}, {V: 8.9.7.29, CUDA: "12.2"}]
  defaults: {version: <V>-1.cuda<CUDA>}
  packages:
    libcudnn8: {parts: [cudnn-library]}
    libcudnn8-devel: {depends: libcudnn8 (= <V>-1.cuda<CUDA>), parts: [cudnn-headers]}
