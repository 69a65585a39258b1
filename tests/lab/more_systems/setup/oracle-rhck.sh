. /run/setup/common.sh
leave_rocky oracle
become oracle
echo 'Oracle Linux Server release 9.5' >/etc/oracle-release
echo 'Red Hat Enterprise Linux release 9.5 (Plow)' >/etc/redhat-release
{
    dnf_entry ol9_baseos_latest repo/OracleLinux/OL9/baseos/latest/x86_64 1
    dnf_entry ol9_codeready_builder pub/rocky/9/CRB/x86_64/os 0
    rockys_tools
} >/etc/yum.repos.d/oracle-linux-ol9.repo
rpm -i /run/more/repo/OracleLinux/OL9/baseos/latest/x86_64/oraclelinux-release-*
