# A real Debian or Ubuntu with its real kernel package, and no headers.
export DEBIAN_FRONTEND=noninteractive
. /etc/os-release
if [ "$ID" = ubuntu ]; then kernel=linux-image-virtual; else kernel=linux-image-amd64; fi

apt-get update
apt-get install -y --no-install-recommends systemd systemd-sysv dbus openssh-server sudo python3 kmod mount procps \
    ca-certificates initramfs-tools
update-ca-certificates
# The image is never booted. Left at "most", every rebuild packs hundreds of modules.
echo MODULES=list >/etc/initramfs-tools/conf.d/lab
apt-get install -y --no-install-recommends $kernel
apt-get clean

. /run/setup/server.sh
# Ubuntu starts sshd from a socket unit, which does not know the host's own port.
systemctl disable ssh.socket || true
systemctl enable ssh.service
