---
# Fresh hosts run the OLD kernel. Its meta packages have left the index, so the header meta package brings the new one's.
# The two meta packages share a source, so apt then upgrades the image too.
- repos: [noble, bookworm, trixie]
  each:
    - {KERNEL: 6.8.0-51-generic, V: 6.8.0-51.52, OLD: "1", in: [noble]}
    - {KERNEL: 6.8.0-52-generic, V: 6.8.0-52.53, in: [noble]}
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
    - {GCC: 13.2.0, DKMS: 3.0.11-1ubuntu13, SUGGESTED: linux-headers-generic, in: [noble]}
    - {GCC: 12.2.0, DKMS: 3.0.10-8+deb12u1, SUGGESTED: linux-headers-amd64, in: [bookworm]}
    - {GCC: 14.2.0, DKMS: 3.2.2-1~deb13u1, SUGGESTED: "", in: [trixie]}
  packages:
    dkms: {version: <DKMS>, arch: all, depends: "gcc, make, kmod", recommends: <SUGGESTED>, parts: [dkms]}
    initramfs-tools: {version: "0.142", arch: all, files: {/usr/sbin/update-initramfs: "@guest initramfs update-initramfs"}}
    # Without the real ones' epoch, so that a host with the real compiler keeps it.
    gcc: {version: <GCC>-1, parts: [gcc]}
    g++: {version: <GCC>-1, depends: gcc, parts: [g++]}
    build-essential: {version: "12.9", depends: "gcc, g++, make"}

# Older compilers, for older toolkits.
- repos: [noble]
  each: [{V: 11.4.0}, {V: 12.3.0}]
  vars: {GCC: <V>, SUFFIX: -<X>}
  defaults: {version: <V>-1, component: universe}
  packages:
    gcc-<X>: {parts: [gcc]}
    g++-<X>: {depends: gcc-<X> (= <V>-1), parts: [g++]}
