# The packages that the machine lacks, in an archive of their own. An emulator takes minutes over Debian's whole index
# and over xz, so they are packed again with zstd. Only the kernel images lose files.
KEPT_MODULES="virtio_pci virtio_blk virtio_net ext4 crc32c_generic efivarfs autofs4 nouveau"

drop_unused_modules() {
    kernel=$(ls /tmp/tree/lib/modules)
    depmod -b /tmp/tree "$kernel"
    modprobe -d /tmp/tree -S "$kernel" --show-depends -a $KEPT_MODULES | cut -d' ' -f2 >/tmp/kept
    find /tmp/tree/lib/modules -name '*.ko' | grep -vxFf /tmp/kept | xargs rm
    find /tmp/tree/lib/modules -type d -empty -delete
    (cd "/tmp/tree/lib/modules/$kernel" && rm -f modules.*.bin modules.alias modules.dep* modules.devname modules.s*)
}

wanted="$DRIVER linux-image-amd64 linux-headers-amd64"
for kernel in $KERNELS; do wanted="$wanted linux-image-$kernel linux-headers-$kernel"; done
apt-get install -qq --print-uris --no-install-recommends $wanted >/tmp/uris
apt-get install -y --download-only --no-install-recommends $wanted

cd /run/out
sed 's|^.*/pool/\([^/]*\)/[^ ]* \([^ ]*\) .*|\1 \2|' /tmp/uris | while read -r component file; do
    rm -rf /tmp/tree
    dpkg-deb --raw-extract "/var/cache/apt/archives/$file" /tmp/tree
    case $file in linux-image-[0-9]*) drop_unused_modules ;; esac
    mkdir -p "pool/$component"
    dpkg-deb -Zzstd -z1 --build /tmp/tree "pool/$component"
done
for component in $(ls pool); do
    mkdir -p "dists/bookworm/$component/binary-amd64"
    dpkg-scanpackages --hash sha256 "pool/$component" >"dists/bookworm/$component/binary-amd64/Packages"
done

cd dists/bookworm
{
    printf 'Origin: Debian\nLabel: Debian\nCodename: bookworm\nArchitectures: amd64\nDate: %s\n' "$(date -Ru)"
    echo Components: $(ls ../../pool)
    echo SHA256:
    for index in */*/Packages; do echo " $(sha256sum <"$index" | cut -d' ' -f1) $(stat -c %s "$index") $index"; done
} >Release
