# As el.sh, with a real Python 3.6 as the only one in sight. dnf and the lab's own programs keep Debian's.
. /run/setup/el.sh
rpm -i expat-2.2.*

own=/usr/lib/lab/real/python
mv "$(readlink -f /usr/bin/python3)" $own
sed -i --follow-symlinks "1s|.*|#!$own|" /usr/bin/dnf
cp -a /run/python/env /usr/lib/python36
for link in /usr/bin/python3 /usr/bin/python3.6 /usr/libexec/platform-python; do
    ln -sf /usr/lib/python36/bin/python3.6 $link
done
python3 -c 'import sys; assert sys.version_info < (3, 7)'
