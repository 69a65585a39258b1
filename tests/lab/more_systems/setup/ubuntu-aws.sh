. /run/setup/common.sh
apt_source ubuntu-updates ubuntu-cloud noble-updates 'main restricted'
dpkg --purge linux-image-generic linux-image-6.8.0-51-generic
rm -rf /lib/modules/* /boot/initrd.img-*
dpkg -i /run/more/ubuntu-cloud/pool/noble-updates/linux-image-*_6.8.0-1021.23_*
