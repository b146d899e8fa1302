#pragma once

#include <map>
#include <mutex>

#include "hal/src/memory/buffer.hpp"
#include "hal/src/program/builder.hpp"

namespace tenon::program {

// Elements that know where they live. Thread-safe.
class Tensor {
 public:
  // A copy on a device. Whoever holds it keeps the memory, unless that is the caller's own.
  struct Residence {
    std::shared_ptr<Runtime> runtime;
    Device* device = nullptr;
    Buffer owned;
    tenon_address address = 0;
  };

  struct Location {
    std::shared_ptr<const Residence> residence;
    bool is_on_host = true;
    std::optional<IndexRange> range;  // of integers, as they were uploaded
  };

  // Null `borrowed` makes it own its memory.
  Tensor(const tenon_layout& dense, void* borrowed, uint64_t borrowed_bytes);
  // Resident in the caller's memory, with none on the host.
  Tensor(const tenon_layout& dense, Device& device, tenon_address address);

  const tenon_layout& layout() const { return layout_; }
  uint64_t bytes() const { return span_bytes(layout_); }
  std::byte* host_data() const { return data_; }
  uint64_t host_bytes() const { return host_bytes_; }

  Location location() const;

  void upload(Device& device, tenon_address into);
  void download(bool keep);
  void note_written_on_device();

  // A copy in new memory of a device, with this tensor left as it is.
  Location copy_to(Device& device) const;

  // Makes or queues a copy of the elements at `from`, which is what `location` gave. No queued
  // work may use `to`.
  void send(const Location& from, Stream& stream, tenon_address to) const;

  // The range of some of its integers, if that takes no copy from a device.
  std::optional<IndexRange> range_in(const Location& from, const View& part) const;

 private:
  Location moved(const Location& from, Device& device, tenon_address into) const;
  IndexRange host_range() const;
  void require_host_memory() const;

  tenon_layout layout_;
  std::optional<HostBytes> owned_;
  std::byte* data_ = nullptr;
  uint64_t host_bytes_ = 0;
  mutable std::mutex mutex_;
  Location location_;
};

class Bindings {
 public:
  void set(const std::string& name, std::shared_ptr<Tensor> tensor);
  void erase(const std::string& name);
  // Null if the name is not bound.
  std::shared_ptr<Tensor> find(const std::string& name) const;
  void bring_to_host(bool keep);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Tensor>> tensors_;
};

}  // namespace tenon::program
