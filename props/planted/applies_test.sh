#!/usr/bin/env bash
# Every planted bug still applies to the source, and changes it.
set -euo pipefail
tree=$TEST_TMPDIR/tree
status=0
for bug in props/planted/*.bug; do
  mkdir -p "$tree"
  mapfile -t files < <(sed -n 's/^File: //p' "$bug")
  cp -L --no-preserve=mode --parents "${files[@]}" "$tree"
  if ! props/planted/plant.sh "$tree" "$bug" >/dev/null; then
    status=1
  elif cmp -s "${files[0]}" "$tree/${files[0]}"; then
    echo "$bug changes nothing" >&2
    status=1
  fi
done
exit "$status"
