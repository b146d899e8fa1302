#include "hal/src/copy/sleep.hpp"

#include <sys/mman.h>

#include "hal/src/copy/copy.hpp"

namespace tenon {
namespace {

class HostSnapshot : public Pool::Snapshot {
 public:
  ~HostSnapshot() override {
    if (contents_) munmap(contents_, bytes_);
  }

  void save(Device& device, const std::vector<AddressRange>& ranges) override {
    for (const AddressRange& range : ranges) {
      offsets_[range.begin] = bytes_;
      bytes_ += range.bytes();
    }
    if (bytes_ == 0) return;
    void* mapped =
        mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) {
      fail(TENON_OUT_OF_MEMORY, "{}: the host has no {} bytes for the sleeping pool's contents",
           device.name(), bytes_);
    }
    contents_ = static_cast<std::byte*>(mapped);
    // Faulting in small pages would take longer than the copy.
    madvise(contents_, bytes_, MADV_HUGEPAGE);
    for (const AddressRange& range : ranges) {
      download(device, kept_at(range.begin), range.begin, range.bytes());
    }
  }

  void restore(Device& device, const std::vector<AddressRange>& ranges) override {
    for (const AddressRange& range : ranges) {
      upload(device, range.begin, kept_at(range.begin), range.bytes());
    }
  }

 private:
  std::byte* kept_at(tenon_address address) const {
    const auto& [begin, offset] = *offsets_.lower_bound(address);
    return contents_ + offset + (address - begin);
  }

  std::map<tenon_address, uint64_t, std::greater<>> offsets_;  // by the start of each saved range
  std::byte* contents_ = nullptr;
  uint64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Pool::Snapshot> new_host_snapshot() { return std::make_unique<HostSnapshot>(); }

}  // namespace tenon
