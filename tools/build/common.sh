# shellcheck shell=bash
# What the scripts share. Source it.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck disable=SC2034  # For the scripts that source this.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weir

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs what is missing from the named groups of packages.txt.
require_packages() {
  command -v dpkg-query >/dev/null ||
    die "this needs Debian 12. Elsewhere, install the like of tools/build/packages.txt and run Bazel"
  local group wanted=() missing
  for group in "$@"; do
    mapfile -t -O "${#wanted[@]}" wanted \
      < <(sed -n "s/^$group //p" "$root/tools/build/packages.txt" | tr ' ' '\n')
  done
  mapfile -t missing < <(comm -23 <(printf '%s\n' "${wanted[@]}" | sort -u) \
    <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null |
      sed -n 's/^installed //p' | sort -u))
  ((${#missing[@]} > 0)) || return 0

  local line="apt-get update && apt-get install -y --no-install-recommends ${missing[*]}"
  say "installing missing packages: ${missing[*]}"
  if ((EUID != 0)) && ! { command -v sudo >/dev/null && sudo true; }; then
    die "that needs root. Run this as root, then try again:"$'\n'"  $line"
  fi
  local log
  log=$(as_root env DEBIAN_FRONTEND=noninteractive sh -c "$line" 2>&1 </dev/null) ||
    die "could not install them:"$'\n'"$log"
}

# Builds targets, leaving standard input and output alone. It shows progress only on a terminal.
build_quietly() (
  cd "$root" || exit
  [[ -e bazel-bin ]] || say "building; the first time takes a few minutes"
  if [[ -t 2 ]]; then
    bazel build --ui_event_filters=-info --show_result=0 "$@" </dev/null >&2
  else
    log=$(bazel build "$@" 2>&1 </dev/null) || die "the build failed:"$'\n'"$log"
  fi
)

version() { sed -n 's/^    version = "\(.*\)",$/\1/p' "$root/MODULE.bazel"; }

# Usage: code_block FILE HEADING LANGUAGE
# Prints what a Markdown file has in that language under a heading, and fails if that is nothing.
code_block() {
  awk -v heading="$2" -v fence="\`\`\`$3" '
    /^```/ { wanted = !inside && $0 == fence && title == heading; inside = !inside; next }
    !inside && sub(/^#+ /, "") { title = $0 }
    wanted { print; found = 1 }
    END { exit !found }' "$1" || die "$1 has no $3 code under '$2'"
}
