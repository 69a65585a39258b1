. /run/setup/common.sh
leave_rocky amazon-linux-2023
remove_rockys_kernel
become amazon
echo 'Amazon Linux release 2023 (Amazon Linux)' >/etc/system-release
{ dnf_entry amazonlinux al2023/core/x86_64 1; rockys_tools 'kernel*'; } >/etc/yum.repos.d/amazonlinux.repo
cd /run/more/al2023/core/x86_64
rpm -i system-release-* kernel6.12-6.12.46-*
