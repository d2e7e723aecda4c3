# shellcheck shell=bash
# Runs the steps of .ci/run and counts their tests. It keeps its files in the folder $work.
# shellcheck disable=SC2154

passed=0 failed=0 skipped=0
outcomes=()

add_counts() {
  passed=$((passed + $1)) failed=$((failed + $2)) skipped=$((skipped + $3))
}

# step NAME COUNTER COMMAND...
# A step that fails counts as a failed test even if no test says so, as when the build breaks.
step() {
  local name=$1 started=$SECONDS passed_before=$passed failed_before=$failed verdict=ok
  shift
  printf '\n== %s\n' "$name"
  if ! "$@" </dev/null || ((passed == passed_before)); then
    ((failed > failed_before)) || add_counts 0 1 0
  fi
  ((failed == failed_before)) || verdict=FAILED
  outcomes+=("$(printf '%-6s %5d s  %s' "$verdict" $((SECONDS - started)) "$name")")
}

# The steps that run in the background, by process group.
background=()

# start_step NAME COMMAND...
# finish_steps shows and counts it.
start_step() {
  set -m
  (
    started=$SECONDS files=$work/$BASHPID
    "${@:2}" >"$files.output" 2>&1
    echo "$? $((SECONDS - started))" >"$files.ending"
  ) </dev/null &
  set +m
  background[$!]=$1
}

show_step() {
  local status=1 seconds=0
  cat "$work/$1.output"
  read -r status seconds <"$work/$1.ending"
  echo "It ran for $seconds s beside other steps."
  return "$status"
}

finish_step() { wait "$1"; count_script show_step "$1"; }

# The summary has the time that each was waited for.
finish_steps() {
  local group
  for group in "${!background[@]}"; do
    step "${background[group]} (in the background)" finish_step "$group"
    unset 'background[group]'
  done
}

stop_steps() {
  local group
  for group in "${!background[@]}"; do kill -- "-$group" 2>/dev/null; done
}

# Counts the cases in the XML report of every test that the Bazel command ran.
count_bazel_tests() {
  local status=0 label verdict report cases failures skips
  : >"$work/events"
  "$@" "--build_event_json_file=$work/events" || status=$?
  while read -r label verdict report; do
    read -r cases failures skips < <(awk '
      /<testcase / && !/status="notrun"/ { ++cases; counted = 0 }
      /<(failure|error)[ >]/ && !counted++ { ++failures }
      /<testcase .*result="skipped"/ { ++skips }
      END { print cases + 0, failures + 0, skips + 0 }' "${report:-/dev/null}")
    add_counts $((cases - failures - skips)) "$failures" "$skips"
    if ((cases == skips)); then
      echo "$label ran no test"
      add_counts 0 1 0
    elif [[ $verdict != PASSED ]] && ((failures == 0)); then
      add_counts 0 1 0 # It crashed, or leaked, after its last case.
    fi
  done < <(jq -r 'select(.testResult) | [.id.testResult.label, .testResult.status,
    (.testResult.testActionOutput[]? | select(.name == "test.xml") | .uri | ltrimstr("file://"))]
    | join(" ")' "$work/events")
  return "$status"
}

# Counts the GoogleTest cases that a script prints, or else the script as one test.
count_script() {
  local status=0 good bad skips
  "$@" 2>&1 | tee "$work/output" || status=$?
  read -r good bad skips < <(awk '
    /^\[  PASSED  \] [0-9]+ test/ { good += $4 }
    /^\[  FAILED  \] [0-9]+ test/ { bad += $4 }
    /^\[  SKIPPED \] [0-9]+ test/ { skips += $4 }
    END { print good + 0, bad + 0, skips + 0 }' "$work/output")
  if ((status == 0)) && ! grep -aq '^\[  PASSED  \]' "$work/output"; then good=1; fi
  add_counts "$good" "$bad" "$skips"
  return "$status"
}

print_totals() {
  printf '\n== summary\n'
  printf '%s\n' "${outcomes[@]}"
  local skips=
  ((skipped == 0)) || skips=", $skipped skipped"
  echo "$passed passed, $failed failed$skips"
  ((failed == 0))
}
