#include "plugins/cuda/libraries/cudnn_handles.hpp"

#include "plugins/cuda/libraries/optional_library.hpp"
#include "plugins/gpu/guards.hpp"

namespace tenon::cuda::cudnn {

Handles::Loan Handles::for_planning() {
  // cuDNN wants its first handle made alone.
  if (const std::lock_guard lock(starting_); !started_) {
    started_ = starts([&] { borrow(of_planning_); });
    if (!started_) return nullptr;
  }
  return borrow(of_planning_);
}

cudnnHandle_t Handles::for_stream(gpu::Stream& stream) {
  if (!stream.library_handle) {
    Loan handle = borrow(of_streams_);
    CUDNN(cudnnSetStream, handle.get(), reinterpret_cast<cudaStream_t>(stream.native));
    stream.library_handle = std::move(handle);
  }
  return static_cast<cudnnHandle_t>(stream.library_handle.get());
}

Handles::Loan Handles::borrow(Spares& spares) {
  cudnnHandle_t handle = nullptr;
  if (const std::lock_guard lock(mutex_); !spares.empty()) {
    handle = spares.back();
    spares.pop_back();
  }
  if (!handle) {
    CUDNN(cudnnCreate, &handle);
    // So that giving it back cannot fail.
    const std::lock_guard lock(mutex_);
    spares.reserve(++made_);
  }
  return {handle, [this, &spares](cudnnHandle_t returned) {
            if (gpu::forked_from_driver) return;  // a thread that is gone may hold the lock
            const std::lock_guard lock(mutex_);
            spares.push_back(returned);
          }};
}

}  // namespace tenon::cuda::cudnn
