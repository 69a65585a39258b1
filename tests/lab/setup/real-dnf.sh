# A real Rocky with its real kernel package, and no headers.
# The image can be several minor releases behind the repositories, whose kernel this installs.
dnf -y upgrade
dnf -y --setopt=install_weak_deps=False install systemd dbus openssh-server sudo python3 kmod util-linux procps-ng \
    dracut kernel-core
dnf clean all

. /run/setup/server.sh
systemctl enable sshd.service
# On a machine whose AppArmor confines unix_chkpwd, PAM cannot read a shadow file of mode 000.
chmod 400 /etc/shadow
