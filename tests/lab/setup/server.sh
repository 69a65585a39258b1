# Sourced by the other scripts: what every host has, whatever its distribution.
export DEBIAN_FRONTEND=noninteractive

useradd --create-home --shell /bin/bash ops
# Without PAM, sshd takes a locked password for a locked account.
usermod --password '*' ops
usermod --password '*' root
echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
chmod 440 /etc/sudoers.d/ops
ssh-keygen -A
mkdir -p /etc/lab
rm -f /usr/sbin/policy-rc.d
# As a fixed value, so that booting changes nothing in /etc.
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
# These have no hardware to work on, or would change the host behind a test's back.
systemctl mask getty.target console-getty.service systemd-udevd.service systemd-modules-load.service \
    systemd-binfmt.service systemd-sysctl.service systemd-timesyncd.service systemd-resolved.service \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount \
    apt-daily.timer apt-daily-upgrade.timer dnf-makecache.timer dpkg-db-backup.timer fstrim.timer
