. /run/setup/common.sh
become mint
