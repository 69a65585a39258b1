# What a server boots with, and the driver's dependencies from main (X11, Mesa), which are slow to unpack when emulated.
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/lab
dependencies=$(apt-get install -qq --print-uris --no-install-recommends $DRIVER |
    sed -n 's|^.*/pool/main/[^ ]* \([^_]*\)_.*|\1|p' | grep -vx dkms)
apt-get install -y --no-install-recommends $dependencies udev initramfs-tools linux-base zstd mount openssl \
    grub-efi-amd64-signed shim-signed grub2-common mokutil
apt-get clean
