release=10.0 codename='Red Quartz' kernel=6.12.0-55.12.1
. /run/setup/el.sh
