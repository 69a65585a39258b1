---
# Rocky 9 and EPEL. Packages without files name programs that the Debian underneath supplies.
- repos: [baseos]
  each: &kernels [{V: 5.14.0-503.14.1.el9_5}, {V: 5.14.0-503.15.1.el9_5}]
  vars: &vars {KERNEL: <V>.x86_64, HEADERS: /usr/src/kernels/<KERNEL>}
  defaults: {version: <V>}
  packages:
    kernel: {depends: kernel-core (= <V>), provides: installonlypkg(kernel)}
    kernel-core:
      depends: dracut, kmod
      provides: installonlypkg(kernel), kernel (= <V>), kernel-uname-r (= <KERNEL>)
      parts: [kernel-image]
      files: {/lib/modules/<KERNEL>/build: -> <HEADERS>, /lib/modules/<KERNEL>/vmlinuz: stand-in kernel}
      after_install: dracut --force --kver <KERNEL>

- repos: [appstream]
  each: *kernels
  vars: *vars
  defaults: {version: <V>}
  packages:
    kernel-devel:
      depends: gcc, make, elfutils-libelf-devel
      provides: installonlypkg(kernel), kernel-devel-uname-r (= <KERNEL>)
      parts: [kernel-headers]
    kernel-devel-matched: {depends: "kernel-core (= <V>), kernel-devel (= <V>)"}
    kernel-headers: {}

- repos: [baseos]
  packages:
    rocky-release: {version: 9.5-1.2.el9, arch: all, provides: "system-release, system-release(releasever) (= 9)"}
    bash: {version: 5.1.8-9.el9, provides: /bin/sh}
    kmod: {version: 28-10.el9}
    make: {version: "1:4.3-8.el9"}
    dracut: {version: 057-70.el9, files: {/usr/bin/dracut: "@guest initramfs dracut"}}
    dnf-plugins-core: {version: 4.3.0-16.el9, arch: all, provides: dnf-command(config-manager)}
    python3-dnf-plugin-versionlock:
      version: 4.3.0-16.el9
      arch: all
      provides: dnf-command(versionlock), dnf-plugin-versionlock
      files:
        /etc/dnf/plugins/versionlock.conf: "[main]\nenabled = 1\nlocklist = /etc/dnf/plugins/versionlock.list\n"
        /etc/dnf/plugins/versionlock.list: ""
        /usr/lib/python3/dist-packages/dnf-plugins/versionlock.py: >-
          @copy trixie root/usr/lib/python3/dist-packages/dnf-plugins/versionlock.py

- repos: [appstream]
  vars: {GCC: 11.5.0}
  packages:
    gcc: {version: <GCC>-2.el9, depends: "make, kernel-headers", parts: [gcc]}
    gcc-c++: {version: <GCC>-2.el9, depends: gcc, parts: [g++]}
    elfutils-libelf-devel: {version: 0.191-4.el9}

# No vendor's package: it stands for whatever an EPEL package needs from CRB.
- repos: [crb]
  packages:
    lab-crb-dependency: {version: 1-1.el9, arch: all}

- repos: [extras, epel]
  each: [{R: "7", in: [extras]}, {R: "10", in: [epel]}]
  packages:
    epel-release: {version: 9-<R>.el9, arch: all, parts: [epel-release]}

# Left to itself, dnf meets the kernel-devel-matched requirement with the newest one, which brings a new kernel.
- repos: [epel]
  packages:
    dkms:
      version: 3.2.2-1.el9
      arch: all
      depends: gcc, make, kmod, elfutils-libelf-devel, lab-crb-dependency, (kernel-devel-matched if kernel-core)
      parts: [dkms]
