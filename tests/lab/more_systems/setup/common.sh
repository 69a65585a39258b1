# Sourced by the scripts beside it.
become() { cp "/run/setup/os-release/$1" /usr/lib/os-release; }

# apt_source NAME PATH SUITE COMPONENTS
apt_source() {
    cp /run/keys/distro.gpg "/usr/share/keyrings/$1.gpg"
    printf 'Types: deb\nURIs: %s\nSuites: %s\nComponents: %s\nSigned-By: %s\n' \
        "$MIRROR/$2" "$3" "$4" "/usr/share/keyrings/$1.gpg" >"/etc/apt/sources.list.d/$1.sources"
}

# leave_rocky KEY_NAME: without Rocky's name and entries, and with the distribution's key under that name.
leave_rocky() {
    rpm -e rocky-release
    rm /etc/rocky-release /etc/redhat-release /etc/system-release /etc/yum.repos.d/*
    key=/etc/pki/rpm-gpg/RPM-GPG-KEY-$1
    mv /etc/pki/rpm-gpg/RPM-GPG-KEY-Rocky-9 "$key"
}

remove_rockys_kernel() {
    rpm -e kernel kernel-core
    rm -rf /lib/modules/* /boot/initramfs-*
}

# dnf_entry ID PATH ENABLED [EXCLUDED]
dnf_entry() {
    printf '[%s]\nname=%s\nbaseurl=%s\ngpgcheck=1\nenabled=%s\ngpgkey=file://%s\nexcludepkgs=%s\n\n' \
        "$1" "$1" "$MIRROR/$2" "$3" "$key" "${4:-rocky-release}"
}

# rockys_tools [EXCLUDED]: compilers and the like, which the system's own repository would have.
rockys_tools() {
    dnf_entry lab-baseos pub/rocky/9/BaseOS/x86_64/os 1 "rocky-release${1:+,$1}"
    dnf_entry lab-appstream pub/rocky/9/AppStream/x86_64/os 1 "${1:-}"
}
