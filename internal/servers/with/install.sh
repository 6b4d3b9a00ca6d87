#!/bin/sh
# Installs the Debian packages named as arguments. Their services start neither now nor at boot.
set -eu

policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
	trap 'rm -f "$policy"' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' >"$policy"
	chmod 755 "$policy"
fi

enabled() {
	systemctl list-unit-files --state=enabled --no-legend 2>/dev/null |
		grep -oE '^(epmd|mariadb|postgresql|prometheus|rabbitmq|redis)[^ ]*' || true
}

before=$(enabled)
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends --no-remove -o Dpkg::Use-Pty=0 "$@"
for unit in $(enabled); do
	echo "$before" | grep -qxF "$unit" || systemctl disable "$unit"
done
