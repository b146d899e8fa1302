#pragma once

#include <mutex>

#include "plugins/cuda/libraries/cudnn_api.hpp"
#include "plugins/gpu/stream.hpp"

namespace tenon::cuda::cudnn {

// One device's handles, made on first use. No two threads may use one at the same time.
class Handles {
 public:
  // The handle goes back when the last copy is gone.
  using Loan = std::shared_ptr<cudnnContext>;

  // Null if cuDNN cannot work on this device.
  Loan for_planning();
  // Each stream borrows its own: some engines fork into streams inside the handle, which then stay
  // part of a recording until it ends.
  cudnnHandle_t for_stream(gpu::Stream& stream);

 private:
  using Spares = std::vector<cudnnHandle_t>;

  Loan borrow(Spares& spares);

  std::mutex starting_;
  bool started_ = false;
  std::mutex mutex_;
  size_t made_ = 0;
  Spares of_planning_;
  Spares of_streams_;  // these still name a stream, which may be gone
};

}  // namespace tenon::cuda::cudnn
