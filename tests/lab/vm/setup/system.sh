# A Debian server with $KERNEL, main alone in its sources, no package index, no headers and no driver.
cp -r /run/setup/files/. /
chmod 755 /etc/initramfs-tools/hooks/lab-gpu /usr/lib/lab/show-gpu /usr/lib/lab/precompiled
dpkg --install /tmp/linux-image-*.deb
lsinitramfs "/boot/initrd.img-$KERNEL" | grep nouveau.ko
rm -rf /tmp/*.deb /var/lib/apt/lists/* /var/cache/apt/*.bin /etc/apt/apt.conf.d/99mmdebstrap
# Debian's driver packages would rebuild the initramfs three times, and hide it if the role did not.
: >/var/lib/dpkg/triggers/update-initramfs
echo "deb $ARCHIVE bookworm main" >/etc/apt/sources.list

echo node >/etc/hostname
echo '127.0.0.1 localhost node' >/etc/hosts
: >/etc/resolv.conf
echo 'LABEL=root / ext4 defaults 0 0' >/etc/fstab
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
rm -f /usr/sbin/policy-rc.d
systemctl enable systemd-networkd.service lab-gpu.service
systemctl mask getty.target systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer \
    dpkg-db-backup.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service keyboard-setup.service \
    systemd-binfmt.service proc-sys-fs-binfmt_misc.automount

# update-grub needs a disk to probe. The next kernel package runs it, and replaces this file.
mkdir -p /boot/grub
. /etc/default/grub
printf 'linux /boot/vmlinuz-%s root=LABEL=root %s\ninitrd /boot/initrd.img-%s\nboot\n' \
    "$KERNEL" "$GRUB_CMDLINE_LINUX" "$KERNEL" >/boot/grub/grub.cfg

mkdir -p /run/out/esp/EFI/BOOT /run/out/esp/EFI/debian
cd /run/out/esp/EFI
cp /usr/lib/shim/shimx64.efi.signed BOOT/BOOTX64.EFI
cp /usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed BOOT/grubx64.efi
printf 'search --label --set=root root\nset prefix=($root)/boot/grub\nconfigfile $prefix/grub.cfg\n' >debian/grub.cfg
