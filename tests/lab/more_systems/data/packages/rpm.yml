---
# Amazon Linux 2023, after its release notes: each kernel series has names of its own, and an epoch.
- repos: [amazonlinux]
  each:
    - {NAME: kernel, V: 6.1.155-176.282.amzn2023}
    - {NAME: kernel6.12, V: 6.12.46-66.121.amzn2023}
    - {NAME: kernel6.12, V: 6.12.55-74.119.amzn2023}
  vars: &kernel {KERNEL: <V>.x86_64, HEADERS: /usr/src/kernels/<KERNEL>}
  defaults: {version: "1:<V>"}
  packages:
    <NAME>: &image
      depends: dracut, kmod
      provides: installonlypkg(kernel), kernel-uname-r (= <KERNEL>)
      parts: [kernel-image]
      files: {/lib/modules/<KERNEL>/build: -> <HEADERS>, /lib/modules/<KERNEL>/vmlinuz: stand-in kernel}
      after_install: dracut --force --kver <KERNEL>
    <NAME>-devel:
      depends: gcc, make, elfutils-libelf-devel
      provides: installonlypkg(kernel), kernel-devel-uname-r (= <KERNEL>)
      parts: [kernel-headers]
    <NAME>-headers: {provides: kernel-headers}
    <NAME>-modules-extra-common: {}
    <NAME>-modules-extra:
      depends: kernel-uname-r (= <KERNEL>), <NAME>-modules-extra-common
      provides: installonlypkg(kernel-module)
      files: {/lib/modules/<KERNEL>/kernel/drivers/gpu/drm/drm.ko: "@module drm 1 open <KERNEL> distribution"}

- repos: [amazonlinux]
  packages:
    system-release: {version: 2023.9.20251110-0.amzn2023, arch: all, provides: system-release(releasever) (= 2023)}
    dkms: {version: 3.2.2-1.amzn2023, arch: all, depends: "gcc, make, kmod, kernel-devel-uname-r", parts: [dkms]}
    nvidia-release:
      version: 2023-4.amzn2023
      arch: all
      files:
        /etc/yum.repos.d/amazonlinux-nvidia.repo: |
          [amazonlinux-nvidia]
          name=Amazon Linux 2023 NVIDIA repository
          baseurl=<MIRROR>/al2023/nvidia/$basearch
          enabled=1
          gpgcheck=1
          gpgkey=file:///etc/pki/rpm-gpg/RPM-GPG-KEY-amazon-linux-2023

# Oracle Linux 9. Its Red Hat compatible kernel has Rocky's names, and comes from Rocky's repositories here.
- repos: [ol9-baseos]
  packages:
    oraclelinux-release: {version: "9:9.5-1.0.4.el9", provides: "system-release, system-release(releasever) (= 9)"}
    oracle-epel-release-el9:
      version: 1.0-1.el9
      files:
        /etc/yum.repos.d/oracle-epel-ol9.repo: |
          [ol9_developer_EPEL]
          name=Oracle Linux $releasever EPEL Packages for Development ($basearch)
          baseurl=<MIRROR>/repo/OracleLinux/OL9/developer/EPEL/$basearch/
          gpgkey=file:///etc/pki/rpm-gpg/RPM-GPG-KEY-oracle
          gpgcheck=1
          enabled=1

- repos: [ol9-epel]
  packages:
    dkms:
      version: 3.2.2-1.el9
      arch: all
      depends: gcc, make, kmod, elfutils-libelf-devel, lab-crb-dependency, (kernel-devel-matched if kernel-core)
      parts: [dkms]

# UEK 8 is built with gcc-toolset-14, which its headers pull in and which is not on PATH.
- repos: [ol9-uek]
  each: [{V: 6.12.0-100.28.2.2.el9uek}, {V: 6.12.0-101.33.4.3.el9uek}]
  vars: *kernel
  defaults: {version: <V>}
  packages:
    kernel-uek: {depends: kernel-uek-core (= <V>), provides: installonlypkg(kernel)}
    kernel-uek-core: *image
    kernel-uek-devel:
      depends: gcc-toolset-14-gcc, make, elfutils-libelf-devel
      provides: installonlypkg(kernel), kernel-uek-devel-uname-r (= <KERNEL>)
      parts: [kernel-headers]
    gcc-toolset-14-gcc:
      version: <GCC>-7.el9
      files: {/opt/rh/gcc-toolset-14/root/usr/bin/gcc: "#!/bin/sh\necho 14\n"}

# CentOS Stream 9, whose kernels have no minor release in their names.
- repos: [stream9]
  each: [{V: 5.14.0-570.el9}, {V: 5.14.0-572.el9}]
  vars: *kernel
  defaults: {version: <V>}
  packages:
    kernel: {depends: kernel-core (= <V>), provides: installonlypkg(kernel)}
    kernel-core: *image
    kernel-devel:
      depends: gcc, make, elfutils-libelf-devel
      provides: installonlypkg(kernel), kernel-devel-uname-r (= <KERNEL>)
      parts: [kernel-headers]
    kernel-devel-matched: {depends: "kernel-core (= <V>), kernel-devel (= <V>)"}
    kernel-headers: {}
    centos-stream-release:
      version: 9.0-26.el9
      arch: all
      provides: system-release, system-release(releasever) (= 9)

# SLES 15 SP7, with SUSE's signed modules.
- repos: [sles15]
  each: [{V: 580.95.05, KERNEL: 6.4.0-150700.51-default}]
  vars: {FOLDER: /lib/modules/<KERNEL>/updates}
  defaults: {version: <V>-1}
  packages:
    sles-release: {version: 15.7-150700.28.1}
    glibc: {version: 2.38-150600.14.32.1}
    gcc: {version: 7-3.9.1, parts: [gcc]}
    gcc-c++: {version: 7-3.9.1, parts: [g++]}
    kernel-default: {version: 6.4.0-150700.51.1, parts: [kernel-image], after_install: dracut --force --kver <KERNEL>}
    nvidia-open-driver-G06-signed-cuda-kmp-default:
      version: <V>_k6.4.0_150700.51-150700.3.1
      files:
        <FOLDER>/nvidia.ko: "@module nvidia <V> open <KERNEL>"
        <FOLDER>/nvidia-uvm.ko: "@module nvidia-uvm <V> open <KERNEL>"
      after_install: depmod -a <KERNEL>
    nvidia-common-G06: {parts: [blacklist, firmware]}
    nvidia-compute-G06: {parts: [libcuda, libnvidia-ml]}
    nvidia-compute-utils-G06: {parts: [smi]}
