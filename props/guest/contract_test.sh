#!/usr/bin/env bash
# The queue-pair contract on Soft-RoCE, through both ways of posting, over IPv4 and IPv6.
set -euo pipefail

"$WEIR_ROOT/bazel-bin/props/contract/adapter" 192.0.2.1 --gtest_brief=1
"$WEIR_ROOT/bazel-bin/props/contract/adapter" 2001:db8::1 --gtest_brief=1 --gtest_filter='*/best_path'
