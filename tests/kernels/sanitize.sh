#!/bin/bash
# sanitize.sh PROGRAM [TOOL...]: runs build/bin/running_kernels_test under compute-sanitizer's
# tools, by default all four, and counts the kernels of each family that each tool saw.
# JOBS processes (8) share the tests. FILTER chooses among them, and LOGS names a folder to keep.
set -u
program=${1:?usage: sanitize.sh build/bin/running_kernels_test [TOOL...]}
shift
[ $# -gt 0 ] || set -- memcheck racecheck synccheck initcheck
logs=${LOGS:-$(mktemp -d)}
export TENON_TEST_IMAGES=$logs/images GTEST_TOTAL_SHARDS=${JOBS:-8}
mkdir -p "$TENON_TEST_IMAGES"

status=0
for tool; do
  start=$SECONDS
  options=(--tool "$tool" --error-exitcode 1 --show-backtrace no --print-limit 1000)
  # Without the padding, an overrun could land in the next allocation.
  [ "$tool" != memcheck ] || options+=(--padding 4096)
  filter='-Huge*'
  [ "$tool" != racecheck ] || filter+=':LongProducts.*'
  shards=()
  for ((shard = 0; shard < GTEST_TOTAL_SHARDS; ++shard)); do
    GTEST_SHARD_INDEX=$shard compute-sanitizer "${options[@]}" "$program" \
      --gtest_filter="${FILTER:-$filter}" >"$logs/$tool.$shard" 2>&1 &
    shards+=($!)
  done
  result=clean
  for shard in "${shards[@]}"; do wait "$shard" || result=FAILED; done
  ! grep -q '^=* Warning' "$logs/$tool".* || result=FAILED
  families=$(sed -n 's/^kernel \([a-z]*\).*/\1/p' "$logs/$tool".* | sort | uniq -c | xargs)
  [ -n "$families" ] || result="FAILED, having run no kernel"
  echo "$tool: $result after $((SECONDS - start)) s: $families"
  [ "$result" = clean ] || status=1
done
echo "logs: $logs"
exit $status
