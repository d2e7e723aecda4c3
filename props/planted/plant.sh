#!/usr/bin/env bash
# Usage: plant.sh TREE BUG
#
# Plants a bug in a scratch copy of the source, and prints the files that it changed. A .bug file
# has these lines:
#
#   Bug: what is wrong
#   Kind: a number from the table of faults in docs/testing.md, or a few words. "the switch" and
#         "the bypass" choose the checks of those parts
#   Needs: a foreign peer     if two Weirs cannot show it
#   Needs: shared memory      if only a stream that writes through can
#   File: the file of the edits that follow
#   - text that occurs exactly once in that file
#   + what replaces it, if anything
#
# Either text may have several lines. A blank line ends an edit.
set -euo pipefail
tree=$1 bug=$2
file='' old='' new=''

edit() {
  [[ -n $old ]] || return 0
  local text
  text=$(<"$tree/$file")
  old=${old%$'\n'}
  if [[ $text != *"$old"* || $text == *"$old"*"$old"* ]]; then
    echo "$bug no longer applies: $file must have exactly one '$old'. Update the bug" >&2
    exit 1
  fi
  printf '%s\n' "${text%%"$old"*}${new%$'\n'}${text#*"$old"}" >"$tree/$file"
  old='' new=''
}

while IFS= read -r line; do
  case $line in
    'File: '*) file=${line#File: } && echo "$file" ;;
    '- '*) old+=${line#- }$'\n' ;;
    '+ '*) new+=${line#+ }$'\n' ;;
    '') edit ;;
  esac
done <"$bug"
edit
