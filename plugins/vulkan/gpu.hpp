#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "plugins/vulkan/adapter.hpp"
#include "plugins/vulkan/quota.hpp"

namespace tenon::vulkan {

struct Queue {
  VkQueue handle = VK_NULL_HANDLE;
  std::mutex mutex;
};

enum class BufferKind { kDevice, kPinned, kSparse };

// A logical device and its queues.
class Gpu {
 public:
  // Making one takes up to seconds, so every handle of a device shares one, which is never
  // destroyed.
  static Gpu& of(const Adapter& physical);

  operator VkDevice() const { return device_; }

  // For blocking copies and sparse binds. Streams share it only if there is no other.
  Queue& service_queue() { return queues_.front(); }
  Queue& next_stream_queue();

  // Every pipeline has this layout: push constants and nothing else.
  VkPipelineLayout layout() const { return layout_; }

  VkBufferCreateInfo buffer_request(BufferKind kind, uint64_t bytes) const;
  // The types of memory that sparse buffers take, as bits.
  uint32_t page_types() const { return page_types_; }

  const Adapter& adapter;
  Quota allocations;
  Quota sparse_addresses;

 private:
  explicit Gpu(const Adapter& physical);

  VkDevice device_;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  uint32_t page_types_ = 0;
  std::deque<Queue> queues_;
  std::atomic<uint32_t> streams_made_ = 0;
};

}  // namespace tenon::vulkan
