# As Oracle's installer leaves it: with both kernels, of which UEK boots.
. /run/setup/oracle-rhck.sh
dnf_entry ol9_UEKR8 repo/OracleLinux/OL9/UEKR8/x86_64 1 >/etc/yum.repos.d/uek-ol9.repo
cd /run/more/repo/OracleLinux/OL9/UEKR8/x86_64
rpm -i kernel-uek-6.12.0-100.* kernel-uek-core-6.12.0-100.*
