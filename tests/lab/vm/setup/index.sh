# Debian's index with non-free, and the toolchain, which an emulator would take minutes to unpack.
echo "deb $REGISTRY bookworm main contrib non-free non-free-firmware" >/etc/apt/sources.list
apt-get update
apt-get install -y --no-install-recommends gcc gcc-12 dpkg-dev patch libelf1
apt-get clean
apt-cache show --no-all-versions nvidia-kernel-dkms '^linux-(image|headers)-6\.1\.0-[0-9]+-amd64$' >/run/out/packages
