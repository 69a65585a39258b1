---
# Fresh hosts run the OLD kernel. Its meta packages have left the index, so the header meta package brings the new one's.
# The two meta packages share a source, so apt then upgrades the image too.
- repos: [noble, bookworm, trixie]
  each:
    - {KERNEL: 6.8.0-51-generic, V: 6.8.0-51.52, OLD: "1", in: [noble]}
    - {KERNEL: 6.8.0-52-generic, V: 6.8.0-52.53, in: [noble]}
    # As Ubuntu 22.04's HWE kernels, it is built by a newer compiler than the default one.
    - {KERNEL: 6.11.0-17-generic, V: 6.11.0-17.17~24.04.2, FLAVOUR: generic-hwe-24.04, META_SOURCE: linux-meta-hwe-6.11,
       GCC: 14.2.0, GCC_MAJOR: "14", in: [noble]}
    - {KERNEL: 6.1.0-28-amd64, V: 6.1.119-1, OLD: "1", in: [bookworm]}
    - {KERNEL: 6.1.0-29-amd64, V: 6.1.123-1, in: [bookworm]}
    - {KERNEL: 6.12.43+deb13-amd64, V: 6.12.43-1, OLD: "1", NEEDS: linux-image-<KERNEL>, in: [trixie]}
    - {KERNEL: 6.12.48+deb13-amd64, V: 6.12.48-1, NEEDS: linux-image-<KERNEL>, in: [trixie]}
  vars: {HEADERS: /usr/src/linux-headers-<KERNEL>, OLD: "", NEEDS: ""}
  defaults: {version: <V>, source: linux}
  packages:
    linux-image-<KERNEL>:
      depends: kmod, initramfs-tools
      parts: [kernel-image]
      after_install: update-initramfs -c -k <KERNEL>
    linux-headers-<KERNEL>: {depends: <NEEDS>, parts: [kernel-headers, header-hooks]}
    linux-image-<FLAVOUR>: {unlisted: <OLD>, source: <META_SOURCE>, depends: linux-image-<KERNEL>}
    linux-headers-<FLAVOUR>: {unless: OLD, source: <META_SOURCE>, depends: linux-headers-<KERNEL>}

# make and kmod are Debian's real packages, installed on every host.
- repos: [noble, bookworm, trixie]
  each:
    - {DKMS: 3.0.11-1ubuntu13, SUGGESTED: linux-headers-generic, in: [noble]}
    - {DKMS: 3.0.10-8+deb12u1, SUGGESTED: linux-headers-amd64, in: [bookworm]}
    - {DKMS: 3.2.2-1~deb13u1, SUGGESTED: "", in: [trixie]}
  packages:
    dkms:
      version: <DKMS>
      arch: all
      depends: gcc, gcc-<GCC_MAJOR>, make, kmod
      recommends: <SUGGESTED>
      parts: [dkms]
    libibumad3: {version: 50.0-2}
    infiniband-diags: {version: 50.0-2, depends: libibumad3, files: {/usr/sbin/ibstat: "#!/bin/sh\n"}}
    initramfs-tools: {version: "0.142", arch: all, files: {/usr/sbin/update-initramfs: "@guest initramfs update-initramfs"}}
    # Without the real ones' epoch, so that a host with the real compiler keeps it.
    gcc: {version: <GCC>-1, depends: gcc-<GCC_MAJOR>, recommends: libc6-dev, parts: [gcc], files: {/usr/bin/cc: -> gcc}}
    g++: {version: <GCC>-1, depends: "gcc, libc6-dev", parts: [g++]}
    libc6-dev: {version: 2.36-1, files: {/usr/include/stdio.h: ""}}
    build-essential: {version: "12.9", depends: "gcc, g++, make"}

# The compilers that built the kernels.
- repos: [noble, bookworm, trixie]
  each: [{}, {GCC: 14.2.0, GCC_MAJOR: "14", in: [noble]}]
  vars: {SUFFIX: -<GCC_MAJOR>}
  packages:
    gcc<SUFFIX>: {version: <GCC>-1, parts: [gcc], files: {/usr/bin/x86_64-linux-gnu-gcc<SUFFIX>: -> gcc<SUFFIX>}}

# Older compilers, for older toolkits.
- repos: [noble]
  each: [{V: 11.4.0}, {V: 12.3.0}]
  vars: {GCC: <V>, SUFFIX: -<X>}
  defaults: {version: <V>-1, component: universe}
  packages:
    gcc-<X>: {parts: [gcc]}
    g++-<X>: {depends: gcc-<X> (= <V>-1), parts: [g++]}
