release=9.5 codename='Blue Onyx' kernel=5.14.0-503.14.1
. /run/setup/el.sh
