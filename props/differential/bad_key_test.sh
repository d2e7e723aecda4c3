#!/usr/bin/env bash
# Usage: bad_key_test.sh CASES PRELOAD
# A bad key file is named once, and the program runs on, with its bypasses on this host.
set -euo pipefail
work=${TEST_TMPDIR:?this is a test for Bazel}

(umask 077 && echo short >"$work/short")
head -c 32 /dev/urandom | base64 >"$work/public" && chmod 644 "$work/public"
mkdir "$work/folder"

# The case forks, and makes busy connections in both processes.
name=fork.child_makes_connections_of_its_own
expected=$("$1" "$name" 127.0.0.1 ::1 </dev/null)
for key in "$work"/{short,public,folder,missing}; do
  record=$(DIFFERENTIAL_PATH=shm WEIR_KEY_FILE=$key LD_PRELOAD=$(realpath "$2") \
    "$1" "$name" 127.0.0.1 ::1 </dev/null 2>"$work/errors")
  diff <(echo "$expected") <(echo "$record")
  [[ $(wc -l <"$work/errors") == 1 && $(<"$work/errors") == *"$key"* ]] && continue
  echo "expected one line that names $key, but got:" && cat "$work/errors"
  exit 1
done
