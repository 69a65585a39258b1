"""Documentation of the driver's options."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kernel_modules:
    description: V(open), V(proprietary) or V(auto).
    type: str
    default: auto
  source:
    description: >-
      V(nvidia) for NVIDIA's repository, V(distro) for Ubuntu's or Debian's packages, V(runfile), or V(auto), which
      keeps the source in use.
    type: str
    default: auto
  compute_only:
    description: >-
      V(true) leaves out the desktop libraries of a new driver. V(auto) is the full set, or the shape of the driver that
      is replaced.
    type: raw
    default: auto
  prebuilt:
    description: Ubuntu's signed modules in place of DKMS. V(auto) takes them where Secure Boot trusts no key of DKMS.
    type: raw
    default: auto
  fabric_manager:
    description: V(auto) installs it where there is an NVSwitch. V(true) is for an image of such hosts.
    type: raw
    default: auto
  src:
    description: A URL, or a path on the host, of the driver's C(.run) file or local-repository installer.
    type: str
  checksum:
    description: >-
      The SHA-256 of that file, needed for a URL. With the source V(runfile) and no file, that of NVIDIA's own.
    type: str
  kernel:
    description: >-
      An installed kernel to build for in place of the running and the next one. Another than the running one is not
      loaded.
    type: str
  signing_key:
    description: >-
      A private key for DKMS to sign modules with, as PEM text or a path on the host. A copy stays there for later
      kernels, readable by root alone.
    type: str
  signing_certificate:
    description: Its certificate, as PEM text or a path on the host. Under Secure Boot it must be enrolled.
    type: str
  module_parameters:
    description: >-
      A mapping from parameter to value, one such for each module, or lines of C(modprobe.d). V(auto) leaves them as
      they are, and V(none) removes those that this collection set.
    type: raw
    default: auto
  peermem:
    description: Whether to load C(nvidia-peermem), now and at boot. V(auto) leaves that as it is.
    type: raw
    default: auto
  persistence:
    description: >-
      Whether to run the persistence daemon with a driver that this collection installed. V(false) leaves it as its
      package set it.
    type: bool
    default: true
  device_nodes:
    description: >-
      Whether a unit creates the device files at boot, ahead of Slurm, kubelet and Docker. V(auto) is for a driver that
      this collection installed.
    type: raw
    default: auto
  allow_replace:
    description: >-
      Replace an installed driver that does not meet the other options, while its GPUs are idle. There is no rollback,
      which the playbook C(upgrade) has.
    type: bool
    default: false
  take_over:
    description: Replace a runfile driver, or one from mixed sources, with packages, while its GPUs are idle.
    type: bool
    default: false
"""
