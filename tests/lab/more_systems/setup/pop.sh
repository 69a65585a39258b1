. /run/setup/common.sh
become pop
apt_source pop-os-release pop-os/release noble main
printf 'Package: *\nPin: release o=pop-os-release\nPin-Priority: 1001\n' >/etc/apt/preferences.d/pop-default-settings
