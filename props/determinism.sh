#!/usr/bin/env bash
# Runs each seed twice, in different orders and processes, and compares the digests of its events.
# Usage: determinism.sh DIGESTS_BINARY SEEDS
set -euo pipefail
digests=$1
seeds=$2

forwards=$(seq 1 "$seeds" | "$digests")
backwards=$(seq "$seeds" -1 1 | split --number=r/3 --filter="'$digests'" | sort -n)
diff <(echo "$forwards") <(echo "$backwards")

# A digest that is the same for different runs would prove nothing.
distinct=$(cut -d' ' -f2 <<<"$forwards" | sort -u | wc -l)
echo "$seeds seeds gave the same digests twice, and $distinct distinct ones"
((distinct * 10 >= seeds * 9))
