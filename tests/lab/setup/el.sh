# Sourced with $release, $codename and $kernel set. $vault is the folder of a kernel that has left the repositories.
. /run/setup/stand-in.sh
major=${release%.*}
: "${id:=rocky}" "${name:=Rocky Linux}" "${key_name:=Rocky-$major}"

cat >/usr/lib/os-release <<END
NAME="$name"
VERSION="$release ($codename)"
ID="$id"
ID_LIKE="rhel centos fedora"
VERSION_ID="$release"
PLATFORM_ID="platform:el$major"
PRETTY_NAME="$name $release ($codename)"
END
echo "$name release $release ($codename)" >/etc/$id-release
ln -s $id-release /etc/redhat-release
ln -s $id-release /etc/system-release
rm /etc/debian_version
echo /usr/lib64 >/etc/ld.so.conf.d/lib64.conf

# EL's program has fewer options than Debian's, which does the work here.
cat >/usr/sbin/alternatives <<'END'
#!/bin/sh
case "$1" in --query | --get-selections | --set-selections) echo "alternatives: unknown option $1" >&2; exit 2 ;; esac
exec /usr/bin/update-alternatives "$@"
END
chmod 755 /usr/sbin/alternatives
ln -s ../sbin/alternatives /usr/bin/alternatives
ln -s alternatives /usr/sbin/update-alternatives
ln -s dpkg/alternatives /var/lib/alternatives

# Keep the plugins of EL9's dnf-plugins-core. versionlock comes with its own package, from the mirror.
cd /usr/lib/python3/dist-packages/dnf-plugins
rm -rf __pycache__ /etc/dnf/plugins/* versionlock.py local.py system_upgrade.py expired-pgp-keys.py copr.py \
    generate_completion_cache.py show_leaves.py ./*-transaction-actions.py
cat >/etc/dnf/dnf.conf <<'END'
[main]
gpgcheck=1
installonly_limit=3
clean_requirements_on_remove=True
best=True
skip_if_unavailable=False
END

mkdir -p /etc/yum.repos.d /etc/pki/rpm-gpg
key=/etc/pki/rpm-gpg/RPM-GPG-KEY-$key_name
cp /run/keys/distro.asc $key
repository() {
    printf '[%s]\nname=Rocky Linux $releasever - %s\nbaseurl=%s\ngpgcheck=1\nenabled=%s\ngpgkey=file://%s\n\n' \
        "$1" "$2" "$MIRROR/pub/rocky/\$releasever/$2/\$basearch/os/" "$3" $key
}
{
    repository baseos BaseOS 1
    repository appstream AppStream 1
    if [ $major = 8 ]; then repository powertools PowerTools 0; else repository crb CRB 0; fi
} >/etc/yum.repos.d/rocky.repo
repository extras extras 1 >/etc/yum.repos.d/rocky-extras.repo

# Debian's rpm would keep its database in the user's home, and run scriptlets in a namespace of their own.
mkdir -p /etc/rpm
printf '%s\n' '%_dbpath /var/lib/rpm' '%__transaction_unshare %{nil}' >/etc/rpm/macros
rpm --import $key
cd /run/mirror/pub/rocky/$major/BaseOS/x86_64/os
rpm -i rocky-release-* bash-* kmod-* dracut-* dnf-plugins-core-*
rpm -i ${vault:-.}/kernel-$kernel* ${vault:-.}/kernel-core-$kernel*
test -f /boot/initramfs-*.img # rpm only warns of a failed scriptlet
