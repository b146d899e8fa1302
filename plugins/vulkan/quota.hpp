#pragma once

#include <atomic>
#include <cstdint>

#include "support/error.hpp"

namespace tenon::vulkan {

// A limit that Vulkan leaves to its caller to keep: past it, behaviour is undefined.
class Quota {
 public:
  Quota(uint64_t limit, tenon_status refusal, const char* unit)
      : limit_(limit), refusal_(refusal), unit_(unit) {}

  class Share {
   public:
    Share(Quota& quota, uint64_t amount) : quota_(quota), amount_(amount) {
      uint64_t used = quota.used_;
      do {
        if (amount > quota.limit_ - used) {
          fail(quota.refusal_, "the driver allows {} {}, and {} are in use", quota.limit_,
               quota.unit_, used);
        }
      } while (!quota.used_.compare_exchange_weak(used, used + amount));
    }
    Share(const Share&) = delete;
    ~Share() { quota_.used_ -= amount_; }

   private:
    Quota& quota_;
    uint64_t amount_;
  };

 private:
  uint64_t limit_;
  tenon_status refusal_;
  const char* unit_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace tenon::vulkan
