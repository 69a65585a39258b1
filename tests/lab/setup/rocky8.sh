release=8.10 codename='Green Obsidian' kernel=4.18.0-553.el8_10 key_name=rockyofficial
. /run/setup/el8.sh
