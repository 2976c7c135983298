# Shared by the scripts beside it.
# shellcheck shell=bash

# Downloads and pinned tools are kept per user, so that every checkout shares them.
export WG_DAEMON_CACHE=${WG_DAEMON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/wg-daemon}

say() {
	printf '==> %s\n' "$*" >&2
}

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Puts the Go that scripts/setup has fetched, if it had to, ahead of the machine's.
use_fetched_go() {
	if [[ -x $WG_DAEMON_CACHE/go/bin/go ]]; then
		PATH=$WG_DAEMON_CACHE/go/bin:$PATH
		unset GOROOT
	fi
}
