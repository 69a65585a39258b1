# Its repositories are those of the lab's Rocky 8.
id=almalinux name=AlmaLinux key_name=AlmaLinux
release=8.7 codename='Stone Smilodon' kernel=4.18.0-425.3.1 vault=/run/mirror/vault/8.7/BaseOS/x86_64/os
. /run/setup/el8.sh
