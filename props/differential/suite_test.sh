#!/usr/bin/env bash
# Usage: suite_test.sh COMPARE CASES [OPTIONS]
# Compares every case. Cases mostly wait, so several topics run at once.
set -euo pipefail
"$2" | cut -d. -f1 | uniq | xargs -P 6 -I TOPIC "$1" --cases "${@:2}" 'TOPIC.*'
