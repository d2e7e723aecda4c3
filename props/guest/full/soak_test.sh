#!/usr/bin/env bash
# A minute of the soak.
exec bash "${WEIR_ROOT:?this is a job for tools/vm}/props/soak/soak.sh" 60
