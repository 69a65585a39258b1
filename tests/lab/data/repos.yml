---
ubuntu2404:
  path: compute/cuda/repos/ubuntu2404/x86_64
  format: deb
  key: nvidia
  maintainer: cudatools <cudatools@nvidia.com>
  release: &nvidia {Origin: NVIDIA, Label: NVIDIA CUDA, Architecture: x86_64}
  vars: {DISTRO: ubuntu2404}
  files:
    3bf863cc.pub: "@copy keys nvidia.asc"
    cuda-archive-keyring.gpg: "@copy keys nvidia.gpg"
    cuda-ubuntu2404.pin: <REPOSITORY_PIN>
debian12:
  path: compute/cuda/repos/debian12/x86_64
  format: deb
  key: nvidia
  maintainer: cudatools <cudatools@nvidia.com>
  release: *nvidia
  vars: {DISTRO: debian12}
  files: {3bf863cc.pub: "@copy keys nvidia.asc"}
debian13:
  path: compute/cuda/repos/debian13/x86_64
  format: deb
  key: nvidia
  maintainer: cudatools <cudatools@nvidia.com>
  release: *nvidia
  vars: {DISTRO: debian13, BASE: trixie}
  files: {8793F200.pub: "@copy keys nvidia.asc"}
rhel9:
  path: compute/cuda/repos/rhel9/x86_64
  format: rpm
  key: nvidia
  vendor: NVIDIA
  module: &streams
    name: nvidia-driver
    default: open-dkms
    profiles:
      default: [nvidia-driver, nvidia-driver-cuda, kmod-nvidia-open-dkms, kmod-nvidia-latest-dkms]
      fm: [nvidia-driver, nvidia-driver-cuda, kmod-nvidia-open-dkms, kmod-nvidia-latest-dkms, libnvidia-nscq,
           nvidia-fabric-manager, nvidia-fabricmanager]
  files:
    D42D0685.pub: "@copy keys nvidia.asc"
    cuda-rhel9.repo: |
      [cuda-rhel9-x86_64]
      name=cuda-rhel9-x86_64
      baseurl=<MIRROR>/compute/cuda/repos/rhel9/x86_64
      enabled=1
      gpgcheck=1
      gpgkey=<MIRROR>/compute/cuda/repos/rhel9/x86_64/D42D0685.pub
rhel10:
  path: compute/cuda/repos/rhel10/x86_64
  format: rpm
  key: nvidia
  vendor: NVIDIA
  vars: {EL: "10"}
  borrows: {rhel9: [13.0.2, 13.2.2, 9.28.1.4]}
  files: {CDF6BA43.pub: "@copy keys nvidia.asc"}
rhel8:
  path: compute/cuda/repos/rhel8/x86_64
  format: rpm
  key: nvidia
  vendor: NVIDIA
  module: *streams
  vars: {EL: "8"}
  borrows: {rhel9: [580.196.07, 620.70.06, 12.9.1, 13.0.2, 9.10.2.21, 9.28.1.4]}
  files: {D42D0685.pub: "@copy keys nvidia.asc"}

container-deb:
  path: libnvidia-container/stable/deb/amd64
  format: deb
  key: container
  maintainer: NVIDIA CORPORATION <cudatools@nvidia.com>
  release: {Origin: https://nvidia.github.io/libnvidia-container}
  files: {../../../gpgkey: "@copy keys container.asc"}
# NVIDIA's entry for it has repo_gpgcheck=1 and gpgcheck=0: only the index can be relied on to be signed.
container-rpm:
  path: libnvidia-container/stable/rpm/x86_64
  format: rpm
  key: container
  vendor: NVIDIA CORPORATION
  unsigned_packages: "1"

noble:
  path: ubuntu
  format: deb
  key: distro
  suite: noble
  components: [main, restricted, universe, multiverse]
  maintainer: Ubuntu Developers <ubuntu-devel-discuss@lists.ubuntu.com>
  release: {Origin: Ubuntu, Label: Ubuntu, Suite: noble, Version: "24.04"}
  vars: {FLAVOUR: generic, META_SOURCE: linux-meta, GCC: 13.2.0, GCC_MAJOR: "13",
         KERNEL_CC: x86_64-linux-gnu-gcc-<GCC_MAJOR>, PEER_MEMORY: ib_register_peer_memory_client}
bookworm:
  path: debian
  format: deb
  key: distro
  suite: bookworm
  components: [main, contrib, non-free, non-free-firmware]
  maintainer: Debian stand-in <distro@lab.invalid>
  release: {Origin: Debian, Label: Debian, Suite: oldstable, Version: "12"}
  vars: {FLAVOUR: amd64, META_SOURCE: linux-signed-amd64, GCC: 12.2.0, GCC_MAJOR: "12", KERNEL_CC: gcc-12}
trixie:
  path: debian
  format: deb
  key: distro
  suite: trixie
  components: [main, contrib, non-free, non-free-firmware]
  maintainer: Debian stand-in <distro@lab.invalid>
  release: {Origin: Debian, Label: Debian, Suite: stable, Version: "13"}
  vars: {FLAVOUR: amd64, META_SOURCE: linux-signed-amd64, BASE: trixie, GCC: 14.2.0, GCC_MAJOR: "14",
         KERNEL_CC: x86_64-linux-gnu-gcc-14}

baseos:
  path: pub/rocky/9/BaseOS/x86_64/os
  format: rpm
  key: distro
  vendor: &rocky Rocky Enterprise Software Foundation
  vars: &el9 {RELEASE: "9.5", GCC: 11.5.0, GCC_CODE: "110500"}
appstream: {path: pub/rocky/9/AppStream/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el9}
crb: {path: pub/rocky/9/CRB/x86_64/os, format: rpm, key: distro, vendor: *rocky}
extras: {path: pub/rocky/9/extras/x86_64/os, format: rpm, key: distro, vendor: *rocky}
epel:
  path: pub/epel/9/Everything/x86_64
  format: rpm
  key: epel
  vendor: Fedora Project
  files:
    ../../../RPM-GPG-KEY-EPEL-9: "@copy keys epel.asc"
    ../../../epel-release-latest-9.noarch.rpm: -> epel-release-9-10.el9.noarch.rpm

baseos10:
  path: pub/rocky/10/BaseOS/x86_64/os
  format: rpm
  key: distro
  vendor: *rocky
  vars: &el10 {EL: "10", RELEASE: "10.0", GCC: 14.2.1, GCC_CODE: "140201"}
appstream10: {path: pub/rocky/10/AppStream/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el10}
crb10: {path: pub/rocky/10/CRB/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el10}
extras10: {path: pub/rocky/10/extras/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el10}
epel10:
  path: pub/epel/10/Everything/x86_64
  format: rpm
  key: epel
  vendor: Fedora Project
  vars: *el10
  files: {../../../RPM-GPG-KEY-EPEL-10: "@copy keys epel.asc"}

baseos8:
  path: pub/rocky/8/BaseOS/x86_64/os
  format: rpm
  key: distro
  vendor: *rocky
  vars: &el8 {EL: "8", EIGHT: "1", RELEASE: "8.10", GCC: 8.5.0, GCC_CODE: "80500"}
appstream8: {path: pub/rocky/8/AppStream/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el8}
powertools8: {path: pub/rocky/8/PowerTools/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el8}
extras8: {path: pub/rocky/8/extras/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el8}
epel8:
  path: pub/epel/8/Everything/x86_64
  format: rpm
  key: epel
  vendor: Fedora Project
  vars: *el8
  files: {../../../RPM-GPG-KEY-EPEL-8: "@copy keys epel.asc"}

# Earlier minor releases, as dl.rockylinux.org and repo.almalinux.org lay them out. kickstart has the first kernel.
vault-baseos: {path: vault/rocky/9.4/BaseOS/x86_64/kickstart, format: rpm, key: distro, vendor: *rocky, vars: *el9}
vault-first: {path: vault/rocky/9.4/AppStream/x86_64/kickstart, format: rpm, key: distro, vendor: *rocky, vars: *el9}
vault-last: {path: vault/rocky/9.4/AppStream/x86_64/os, format: rpm, key: distro, vendor: *rocky, vars: *el9}
vault-alma: {path: vault/8.7/BaseOS/x86_64/os, format: rpm, key: distro, vendor: AlmaLinux, vars: *el8}
