# Debian's translations of the package managers, and two locales, gathered in /languages as they lie below /usr.
mkdir -p /tmp/packages /languages/lib/locale /languages/share/locale
cd /tmp/packages
apt-get update
apt-get download apt dpkg locales libc-l10n $(dpkg-query -Wf '${Package}\n' | grep -E '^(libapt-pkg|dnf|python3-dnf|libdnf)')
for package in *.deb; do dpkg-deb -x "$package" .; done
cp -r usr/share/locale/de usr/share/locale/zh_CN /languages/share/locale
gunzip usr/share/i18n/charmaps/UTF-8.gz usr/share/i18n/charmaps/GBK.gz
for name in de_DE.UTF-8 zh_CN.GBK; do
    I18NPATH=$PWD/usr/share/i18n localedef -i "${name%.*}" -f "${name#*.}" "/languages/lib/locale/$name"
done
