# It has rpm and no package manager. The driver's packages wait in /root/driver.
. /run/setup/common.sh
leave_rocky suse
remove_rockys_kernel
become sles
rm -r /usr/bin/dnf* /etc/dnf /etc/yum.repos.d
cd /run/more/SUSE/15-SP7/x86_64
rpm -i sles-release-* glibc-* gcc-* kernel-default-*
mkdir /root/driver
cp nvidia-* /root/driver
