---
# Ubuntu's own driver, with the relations of Canonical's control files. The set without -server has the names of
# NVIDIA's 580 packages. TWIN is the other of the two lines.
- repos: [noble]
  each: &sets
    - {V: 580.196.07, R: "1", S: -580-server, TWIN: "-580", SERVER: "1", DKMS_NAME: nvidia-srv}
    - {V: 580.126.09, R: "2", S: -580-server, TWIN: "-580", SERVER: "1", DKMS_NAME: nvidia-srv}
    - {V: 580.196.07, R: "1", S: "-580", TWIN: -580-server, GBM: libnvidia-egl-gbm1, DESKTOP: <HELPERS>}
    - {V: "580.142", R: "1", S: "-580", TWIN: -580-server, GBM: libnvidia-egl-gbm1, DESKTOP: <HELPERS>}
    - {V: 580.126.09, R: "2", S: "-580", TWIN: -580-server, GBM: libnvidia-egl-gbm1, DESKTOP: <HELPERS>}
  vars: &vars
    FULL: <V>-0ubuntu0.24.04.<R>
    SAME: (= <FULL>)
    COMMON: nvidia-kernel-common<S>-<V>
    NEAR_COMMON: nvidia-kernel-common<S> (<= <V>-1), nvidia-kernel-common<S> (>= <V>)
    GBM: ""
    HELPERS: nvidia-settings, nvidia-prime (>= 0.8)
    DESKTOP: ""
    FOR_DRIVER: <V>
    INSTALL_SECTION: ""
    PERSISTENCE_OPTIONS: --user nvidia-persistenced --no-persistence-mode --verbose
  defaults: &defaults {version: <FULL>, source: nvidia-graphics-drivers<S>, component: restricted}
  packages:
    nvidia-firmware<S>-<V>: {breaks: nvidia-firmware<TWIN>-<V>, replaces: nvidia-firmware<TWIN>-<V>, parts: [firmware]}
    nvidia-kernel-common<S>:
      depends: nvidia-firmware<S>-<V>
      only_one: nvidia-kernel-common
      provides: <COMMON>
      parts: [blacklist]
    libnvidia-cfg1<S>: {depends: <COMMON>, only_one: libnvidia-cfg1-any}
    libnvidia-common<S>: {depends: <COMMON>, only_one: libnvidia-common}
    libnvidia-encode<S>: {depends: <COMMON>, only_one: libnvidia-encode}
    libnvidia-fbc1<S>: {depends: <COMMON>, only_one: libnvidia-fbc1}
    libnvidia-decode<S>: {depends: "<COMMON>, libnvidia-compute<S> <SAME>", only_one: libnvidia-decode}
    libnvidia-extra<S>:
      depends: <COMMON>
      only_one: libnvidia-extra
      breaks: libnvidia-common<S> (<< 440.64-0ubuntu3~)
      replaces: libnvidia-common<S> (<< 440.64-0ubuntu3~)
    xserver-xorg-video-nvidia<S>:
      depends: libnvidia-cfg1<S> <SAME>
      only_one: xorg-driver-binary, nvidia-driver-binary
    libnvidia-gl<S>:
      depends: <COMMON>, libnvidia-common<S>, libnvidia-egl-wayland1
      only_one: libnvidia-gl
      provides: libglx-vendor, libegl-vendor
      conflicts: <GBM>
      parts: [egl-gbm, egl-xcb, egl-xlib]
    libnvidia-compute<S>:
      depends: <COMMON>, ocl-icd-libopencl1
      only_one: libnvidia-compute, nvidia-opencl-icd
      provides: opencl-icd, libnvidia-ml.so.1 <SAME>, libnvidia-ml1 <SAME>, libcuda.so.1 <SAME>, libcuda1 <SAME>
      parts: [libcuda, libnvidia-ml]
    nvidia-utils<S>: {depends: <COMMON>, only_one: "nvidia-utils, nvidia-smi", parts: [smi]}
    nvidia-compute-utils<S>:
      depends: libnvidia-compute<S>, adduser
      only_one: nvidia-compute-utils, nvidia-persistenced
      parts: [persistenced]
    nvidia-fabricmanager-580:
      if: SERVER
      source: ""
      component: multiverse
      provides: nvidia-fabricmanager
      conflicts: nvidia-fabricmanager
      parts: [fabric-manager]
    libnvidia-nscq-580: {if: SERVER, source: "", component: multiverse}

- repos: [noble]
  each: *sets
  variants: &flavours
    - {KIND: open, O: -open, FIRMWARE: "", DESKTOP: <HELPERS>, OLD_SOURCE: nvidia-kernel-source}
    - {KIND: proprietary, O: "", FIRMWARE: nvidia-firmware<S>-<V>, OLD_SOURCE: ""}
  vars: *vars
  defaults: *defaults
  packages:
    nvidia-kernel-source-580-server<O>: {if: SERVER, only_one: nvidia-kernel-source, parts: [module-source]}
    nvidia-kernel-source-580<O>:
      unless: SERVER
      provides: nvidia-kernel-source
      conflicts: nvidia-kernel-source
      replaces: <OLD_SOURCE>
      parts: [module-source]
    nvidia-dkms<S><O>:
      depends: >-
        dkms, nvidia-kernel-source<S><O> (<= <V>-1), nvidia-kernel-source<S><O> (>= <V>), <NEAR_COMMON>, <FIRMWARE>
      only_one: nvidia-dkms-kernel
      parts: [dkms-deb]
      after_install: update-initramfs -u
    nvidia-headless-no-dkms<S><O>:
      depends: >-
        <NEAR_COMMON>, nvidia-kernel-source<S><O> <SAME>, libnvidia-compute<S> <SAME>,
        nvidia-compute-utils<S> <SAME>, libnvidia-cfg1<S> <SAME>
    nvidia-headless<S><O>: {depends: "nvidia-headless-no-dkms<S><O>, nvidia-dkms<S><O>", only_one: nvidia-headless}
    nvidia-driver<S><O>:
      depends: >-
        nvidia-dkms<S><O> (<= <V>-1), nvidia-dkms<S><O> (>= <V>), <NEAR_COMMON>, nvidia-kernel-source<S><O> <SAME>,
        libnvidia-compute<S> <SAME>, libnvidia-gl<S> <SAME>, libnvidia-cfg1<S> <SAME>, libnvidia-extra<S> <SAME>,
        libnvidia-decode<S> <SAME>, libnvidia-encode<S> <SAME>, libnvidia-fbc1<S> <SAME>, nvidia-utils<S> <SAME>,
        nvidia-compute-utils<S> <SAME>, xserver-xorg-video-nvidia<S> <SAME>
      recommends: <DESKTOP>

- repos: [noble]
  packages:
    nvidia-prime: {version: 0.8.17.2, arch: all, files: {/usr/bin/prime-select: "#!/bin/sh\n"}}
    nvidia-settings: {version: 510.47.03-0ubuntu4}
    libnvidia-egl-wayland1: {version: "1:1.1.13-1build1"}
    ocl-icd-libopencl1: {version: 2.3.2-1build1}

# Prebuilt modules, which load under Secure Boot.
- repos: [noble]
  each:
    - {KERNEL: 6.8.0-51-generic, BUILD: 6.8.0-51.52, OLD: "1"}
    - {KERNEL: 6.8.0-52-generic, BUILD: 6.8.0-52.53}
  variants: *flavours
  vars: {V: 580.196.07, SIGNED: <V> <KIND> <KERNEL> Canonical Ltd. Kernel Module Signing}
  defaults: {version: <BUILD>, source: linux-restricted-modules, component: restricted}
  packages:
    linux-modules-nvidia-580-server<O>-<KERNEL>:
      depends: linux-image-<KERNEL>, nvidia-kernel-common-580-server (>= <V>)
      files:
        /lib/modules/<KERNEL>/kernel/nvidia-580srv<O>/nvidia.ko: "@module nvidia <SIGNED>"
        /lib/modules/<KERNEL>/kernel/nvidia-580srv<O>/nvidia-uvm.ko: "@module nvidia-uvm <SIGNED>"
        /lib/modules/<KERNEL>/kernel/nvidia-580srv<O>/nvidia-peermem.ko: "@module nvidia-peermem <SIGNED>"
      after_install: depmod -a <KERNEL>
      after_remove: depmod -a <KERNEL>
    linux-modules-nvidia-580-server<O>-generic: {unless: OLD, depends: linux-modules-nvidia-580-server<O>-<KERNEL>}

# A retired branch leads to a newer one.
- repos: [noble]
  variants: *flavours
  defaults: {version: 570.211.01-0ubuntu0.24.04.1, component: restricted, description: Transitional package}
  packages:
    nvidia-driver-570-server<O>: {depends: nvidia-driver-580-server<O>}
    nvidia-headless-570-server<O>: {depends: nvidia-headless-580-server<O>}
    nvidia-headless-no-dkms-570-server<O>: {depends: nvidia-headless-no-dkms-580-server<O>}
    nvidia-dkms-570-server<O>: {depends: nvidia-dkms-580-server<O>}
    nvidia-utils-570-server: {depends: nvidia-utils-580-server}
