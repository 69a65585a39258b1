---
# Variables for every repository, and for every one of a format.
all:
  REPOSITORY_PIN: |
    Package: nsight-compute nsight-systems
    Pin: origin *ubuntu.com*
    Pin-Priority: -1

    Package: *
    Pin: release l=NVIDIA CUDA
    Pin-Priority: 600
  INSTALL_SECTION: "[Install]\nWantedBy=multi-user.target"
  PERSISTENCE_OPTIONS: --verbose
  DKMS_NAME: nvidia
  KO_NAME: nvidia
  SMI_FOLDER: /usr/bin
deb:
  DEB: "1"
  BASE: bookworm
  LIB: /usr/lib/x86_64-linux-gnu
  INCLUDE: /usr/include/x86_64-linux-gnu
  DEV: dev
  COMPILER: build-essential
rpm:
  RPM: "1"
  BASE: trixie
  LIB: /usr/lib64
  INCLUDE: /usr/include
  DEV: devel
  COMPILER: gcc-c++
