# Downloads the distribution's packages, of any architecture, without root and without installing.
# The host's own apt and dpkg are left as they are. It is sourced after common.sh.
# shellcheck shell=bash

# Usage: private_apt ARCHITECTURE TOOL ARGUMENT...
# Runs apt-get or apt-cache on package lists of our own, as if nothing were installed.
private_apt() {
	local state=$WG_DAEMON_CACHE/apt/$1
	local options=(-qq -o "APT::Architecture=$1" -o "APT::Architectures=$1"
		-o "Dir::State=$state" -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null
		-o "Dir::Cache=$state" -o Dir::Cache::pkgcache=pkgcache.bin -o Debug::NoLocking=1
		-o "APT::Sandbox::User=$(id -un)" -o APT::Install-Recommends=0 -o Acquire::Languages=none)
	# Old lists may name a package that has since been withdrawn.
	if [[ ! $(find "$state/update.log" -mmin -120 2>/dev/null) ]]; then
		mkdir -p "$state/lists/partial"
		# A source that lacks this architecture is no reason to stop.
		apt-get "${options[@]}" update 2>"$state/update.log" || cat "$state/update.log" >&2
	fi
	"$2" "${options[@]}" "${@:3}"
}

# Usage: unpack_packages ARCHITECTURE ROOT PACKAGE...
# Unpacks them with all that they depend on, less manuals and translations. Each package's
# control file goes to var/lib/dpkg/status.d, where image scanners look for versions.
unpack_packages() {
	local architecture=$1 root=$2 downloads package directory
	downloads=$(mktemp -d)
	mkdir -p "$downloads/partial" "$root/var/lib/dpkg/status.d"
	private_apt "$architecture" apt-get -o "Dir::Cache::Archives=$downloads" \
		install --download-only --yes "${@:3}" >/dev/null ||
		die "apt's sources do not serve ${*:3} for $architecture: see docs/installing.md"
	for directory in bin sbin lib lib64; do
		mkdir -p "$root/usr/$directory"
		ln -sfn "usr/$directory" "$root/$directory"
	done
	for package in "$downloads"/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$root"
		dpkg-deb --field "$package" >"$root/var/lib/dpkg/status.d/$(dpkg-deb --field "$package" Package)"
	done
	rm -rf "$downloads" "$root"/usr/lib/*/gconv "$root"/usr/share/{man,info,locale,lintian}
	find "$root/usr/share/doc" -type f ! -name copyright -delete
}
