release=10.0 codename='Red Quartz' kernel=55.12.1
. /run/setup/el.sh
