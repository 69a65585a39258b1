# NVIDIA's module for $KERNEL, built by DKMS from Debian's source package, and left unsigned.
mkdir -p /etc/dkms
touch /etc/dkms/no-autoinstall
apt-get install -y --no-install-recommends nvidia-kernel-dkms "linux-headers-$KERNEL"
echo sign_file=/bin/true >>/etc/dkms/framework.conf
version=$(basename /usr/src/nvidia-current-* | sed s/nvidia-current-//)
dkms build -j 1 -m nvidia-current -v "$version" -k "$KERNEL"

cp "/var/lib/dkms/nvidia-current/$version/$KERNEL"/x86_64/module/*.ko /run/out
cd "/usr/src/nvidia-current-$version"
sha256sum dkms.conf Kbuild "/lib/modules/$KERNEL/build/.config" "/lib/modules/$KERNEL/build/Module.symvers" >/run/out/inputs
