#!/usr/bin/env bash
# over_cuda.sh BUILD: tests the rocm plugin on an NVIDIA GPU. The status is 77 if there is none.
set -euo pipefail
build=$(realpath "$1")
here=$(dirname "$0")
export LD_LIBRARY_PATH=$build/hip_on_cuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} TENON_PLUGINS=rocm
[[ $("$build/bin/tenon" devices) == *rocm:0* ]] || exit 77
"$here/certify.sh" "$build"

# as_release VERSION RULES [TOPIC...]: repeats what that release of HIP does differently.
as_release() {
  echo "As HIP $1:"
  export HIP_ON_CUDA_RELEASE=$1
  "$build/bin/rocm_driver_test" --gtest_brief=1
  "$build/bin/tenon-conformance" "$build/lib/tenon/libtenon_rocm.so" --jobs "$(nproc)" \
    --kernel-image "$build/test_kernel.hsaco" --filter "$2"
  for topic in "${@:3}"; do
    "$build/bin/${topic}_test" --gtest_filter='*/rocm' --gtest_brief=1
  done
}

as_release 5.2 'Kernels.*' copy memory
as_release 6.2 'VirtualMemory.*'
as_release 7.0 'VirtualMemory.*' memory
as_release 7.1 'Sharing.*'
