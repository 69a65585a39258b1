. /run/setup/stand-in.sh
. /etc/os-release

apt_host debian "$VERSION_CODENAME" main debian-archive-keyring.gpg amd64
