#!/usr/bin/env bash
# certify.sh [BUILD]: certifies the rocm plugin on this machine's AMD GPU, and fails without one.
# Given a finished build, it builds and downloads nothing, and so leaves out the models.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
build=$(realpath -m "${1:-$root/build}")
topics=(memory copy tuning program)

if (($# == 0)); then
  "$root/dev" build
  cmake --build "$build" --target rocm_compile_kernel rocm_driver_test "${topics[@]/%/_test}"
fi

devices=$(TENON_PLUGINS=rocm "$build/bin/tenon" devices)
echo "$devices"
if [[ $devices != *rocm:0* ]]; then
  echo "certify: the rocm plugin has no device, or was left out of the build" >&2
  exit 1
fi

mkdir -p "$build/kernels"
"$build/bin/rocm_compile_kernel" "$root/conformance/kernels/test_kernel.hip" "$build/test_kernel.hsaco"
"$build/bin/rocm_compile_kernel" "$root/examples/custom_kernel/scale.cu" "$build/kernels/scale.hsaco"

# Each part runs whatever became of the others, so that one run shows all that is wrong.
failed=()
"$build/bin/rocm_driver_test" --gtest_brief=1 || failed+=(driver)
"$build/bin/tenon-conformance" "$build/lib/tenon/libtenon_rocm.so" --jobs "$(nproc)" \
  --kernel-image "$build/test_kernel.hsaco" --report "$build/conformance_rocm.json" ||
  failed+=(conformance)
for topic in "${topics[@]}"; do
  TENON_PLUGINS=rocm "$build/bin/${topic}_test" --gtest_filter='*/rocm' --gtest_brief=1 ||
    failed+=("$topic")
done
(($#)) || "$root/dev" test --models || failed+=(models)

if ((${#failed[@]})); then
  echo "certify: the rocm plugin failed in: ${failed[*]}" >&2
  exit 1
fi
echo "certify: the rocm plugin passed; see $build/conformance_rocm.json"
