release=9.4 codename='Blue Onyx' kernel=5.14.0-427.13.1 vault=/run/mirror/vault/rocky/9.4/BaseOS/x86_64/kickstart
. /run/setup/el.sh
