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

# An architecture goes by Debian's name. These give the compilers' names for it.
gnu_triplet() {
	case $1 in
	amd64) echo x86_64-linux-gnu ;;
	arm64) echo aarch64-linux-gnu ;;
	*) die "the architecture must be amd64 or arm64, not $1" ;;
	esac
}

rust_target() {
	gnu_triplet "$1" | sed 's/-/-unknown-/'
}

c_compiler() {
	gnu_triplet "$1" | sed 's/$/-gcc/'
}
