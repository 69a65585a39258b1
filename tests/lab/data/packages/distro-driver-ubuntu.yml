---
# Ubuntu's own driver. The set without -server has the names of NVIDIA's 580 packages, at a higher version.
- repos: [noble]
  each: &sets
    - {V: 580.196.07, S: -580-server, DKMS_NAME: nvidia-srv}
    - {V: 580.196.07, S: "-580"}
  vars: &vars
    FULL: <V>-0ubuntu0.24.04.1
    SAME: (= <FULL>)
    FOR_DRIVER: <V>
    INSTALL_SECTION: ""
    PERSISTENCE_OPTIONS: --user nvidia-persistenced --no-persistence-mode --verbose
  defaults: &defaults {version: <FULL>, source: nvidia-graphics-drivers<S>, component: restricted}
  packages:
    nvidia-firmware<S>-<V>: {conflicts: nvidia-firmware-580, parts: [firmware]}
    nvidia-kernel-common<S>:
      depends: nvidia-firmware<S>-<V>
      provides: nvidia-kernel-common
      conflicts: nvidia-kernel-common
      replaces: nvidia-kernel-common
      parts: [blacklist]
    libnvidia-cfg1<S>: {provides: libnvidia-cfg1-any, conflicts: libnvidia-cfg1-any, replaces: libnvidia-cfg1-any}
    libnvidia-gl<S>: {depends: libnvidia-compute<S> <SAME>}
    libnvidia-compute<S>:
      depends: nvidia-kernel-common<S> (>= <V>)
      provides: libnvidia-ml1, libcuda1
      conflicts: libnvidia-ml1
      replaces: libnvidia-ml1
      parts: [libcuda, libnvidia-ml]
    nvidia-utils<S>:
      depends: libnvidia-compute<S> <SAME>
      provides: nvidia-smi
      conflicts: nvidia-smi
      replaces: nvidia-smi
      parts: [smi]
    nvidia-compute-utils<S>:
      depends: libnvidia-compute<S> <SAME>
      provides: nvidia-persistenced
      conflicts: nvidia-persistenced
      replaces: nvidia-persistenced
      parts: [persistenced]
    nvidia-fabricmanager-580:
      source: ""
      component: multiverse
      provides: nvidia-fabricmanager
      conflicts: nvidia-fabricmanager
      parts: [fabric-manager]
    libnvidia-nscq-580: {source: "", component: multiverse}

- repos: [noble]
  each: *sets
  variants: &flavours [{KIND: open, O: -open}, {KIND: proprietary, O: ""}]
  vars: *vars
  defaults: *defaults
  packages:
    nvidia-kernel-source<S><O>:
      provides: nvidia-kernel-source-any
      conflicts: nvidia-kernel-source-any
      replaces: nvidia-kernel-source-any
      parts: [module-source]
    nvidia-dkms<S><O>:
      depends: dkms, nvidia-kernel-source<S><O> <SAME>, nvidia-kernel-common<S> <SAME>
      provides: nvidia-dkms-kernel
      conflicts: nvidia-dkms-kernel
      replaces: nvidia-dkms-kernel
      parts: [dkms-deb]
      after_install: update-initramfs -u
    nvidia-headless-no-dkms<S><O>:
      depends: >-
        nvidia-kernel-common<S> <SAME>, nvidia-kernel-source<S><O> <SAME>, libnvidia-compute<S> <SAME>,
        nvidia-compute-utils<S> <SAME>, libnvidia-cfg1<S> <SAME>
    nvidia-headless<S><O>: {depends: "nvidia-headless-no-dkms<S><O> <SAME>, nvidia-dkms<S><O> <SAME>"}
    nvidia-driver<S><O>:
      depends: >-
        nvidia-dkms<S><O> <SAME>, libnvidia-compute<S> <SAME>, libnvidia-gl<S> <SAME>, libnvidia-cfg1<S> <SAME>,
        nvidia-utils<S> <SAME>, nvidia-compute-utils<S> <SAME>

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
