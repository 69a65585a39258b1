. /run/setup/stand-in.sh

apt_host ubuntu noble 'main restricted universe multiverse' ubuntu-archive-keyring.gpg generic
cat >/usr/lib/os-release <<'END'
PRETTY_NAME="Ubuntu 24.04.1 LTS"
NAME="Ubuntu"
VERSION_ID="24.04"
VERSION="24.04.1 LTS (Noble Numbat)"
VERSION_CODENAME=noble
ID=ubuntu
ID_LIKE=debian
UBUNTU_CODENAME=noble
END
cat >/etc/lsb-release <<'END'
DISTRIB_ID=Ubuntu
DISTRIB_RELEASE=24.04
DISTRIB_CODENAME=noble
DISTRIB_DESCRIPTION="Ubuntu 24.04.1 LTS"
END
echo trixie/sid >/etc/debian_version
