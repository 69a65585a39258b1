---
# Proxmox VE 9, after debian/control.in of proxmox/pve-kernel. Nothing provides linux-headers-<KERNEL>.
- repos: [proxmox]
  each: [{V: 6.14.8-2}, {V: 6.14.11-4}]
  vars: {KERNEL: <V>-pve, HEADERS: /usr/src/linux-headers-<KERNEL>}
  defaults: {version: <V>, component: pve-no-subscription}
  packages:
    proxmox-kernel-<KERNEL>-signed:
      depends: kmod, initramfs-tools
      provides: proxmox-kernel-<KERNEL>
      parts: [kernel-image]
      after_install: update-initramfs -c -k <KERNEL>
    proxmox-headers-<KERNEL>: {provides: pve-headers-<KERNEL>, parts: [kernel-headers, header-hooks]}
    proxmox-kernel-6.14: {arch: all, depends: proxmox-kernel-<KERNEL>-signed | proxmox-kernel-<KERNEL>}
    proxmox-headers-6.14: {arch: all, depends: proxmox-headers-<KERNEL>}
    proxmox-default-kernel: {version: 2.0.0, arch: all, depends: proxmox-kernel-6.14}
    proxmox-default-headers: {version: 2.0.0, arch: all, depends: proxmox-headers-6.14}
    proxmox-kernel-helper: {version: 9.0.3, arch: all}

# Pop!_OS builds the driver itself, under names that NVIDIA's repository has too.
- repos: [pop]
  each: [{V: 580.82.09}]
  vars: {KIND: open}
  defaults: {version: <V>-1pop1~1759962949~24.04}
  packages:
    nvidia-dkms-580-open: {depends: dkms, parts: [module-source, dkms-deb, blacklist, firmware]}
    libnvidia-compute-580: {parts: [libcuda, libnvidia-ml]}
    nvidia-utils-580: {depends: libnvidia-compute-580, parts: [smi]}
    nvidia-driver-580-open: {depends: "nvidia-dkms-580-open, nvidia-utils-580"}
    system76-driver-nvidia: {version: 24.04.1, arch: all, depends: nvidia-driver-580-open}

# Ubuntu's kernel for AWS. Fresh hosts run the OLD one.
- repos: [noble-updates]
  each:
    - {KERNEL: 6.8.0-1021-aws, BUILD: 6.8.0-1021.23, OLD: "1"}
    - {KERNEL: 6.8.0-1024-aws, BUILD: 6.8.0-1024.26}
  vars:
    HEADERS: /usr/src/linux-headers-<KERNEL>
    OLD: ""
    V: 580.196.07
    SIGNED: <V> open <KERNEL> Canonical Ltd. Kernel Module Signing
    FOLDER: /lib/modules/<KERNEL>/kernel/nvidia-580srv-open
  defaults: {version: <BUILD>, source: linux-aws}
  packages:
    linux-image-<KERNEL>:
      depends: kmod, initramfs-tools
      parts: [kernel-image]
      after_install: update-initramfs -c -k <KERNEL>
    linux-headers-<KERNEL>: {parts: [kernel-headers, header-hooks]}
    linux-image-aws: {unlisted: <OLD>, source: linux-meta-aws, depends: linux-image-<KERNEL>}
    linux-headers-aws: {unless: OLD, source: linux-meta-aws, depends: linux-headers-<KERNEL>}
    linux-modules-nvidia-580-server-open-<KERNEL>:
      source: linux-restricted-modules-aws
      component: restricted
      depends: linux-image-<KERNEL>, nvidia-kernel-common-580-server (>= <V>)
      files:
        <FOLDER>/nvidia.ko: "@module nvidia <SIGNED>"
        <FOLDER>/nvidia-uvm.ko: "@module nvidia-uvm <SIGNED>"
      after_install: depmod -a <KERNEL>
      after_remove: depmod -a <KERNEL>
