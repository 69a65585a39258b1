. /run/setup/common.sh
leave_rocky centosofficial
remove_rockys_kernel
become centos
echo 'CentOS Stream release 9' >/etc/centos-release
ln -s centos-release /etc/redhat-release
{
    dnf_entry baseos 9-stream/BaseOS/x86_64/os 1
    dnf_entry crb pub/rocky/9/CRB/x86_64/os 0
    dnf_entry extras-common pub/rocky/9/extras/x86_64/os 1
    rockys_tools 'kernel*'
} >/etc/yum.repos.d/centos.repo
cd /run/more/9-stream/BaseOS/x86_64/os
rpm -i centos-stream-release-* kernel-5.14.0-570.* kernel-core-5.14.0-570.*
