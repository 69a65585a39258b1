# Installed on top of Debian, whose os-release and kernel stay.
. /run/setup/common.sh
apt_source proxmox proxmox/debian/pve trixie pve-no-subscription
cd /run/more/proxmox/debian/pve/pool/trixie
dpkg -i proxmox-kernel-*_6.14.8-2_* proxmox-default-kernel_* proxmox-kernel-helper_*
dpkg --purge linux-image-amd64
