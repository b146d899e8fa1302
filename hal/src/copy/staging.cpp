// The crew and the caller move pieces between the caller's memory and the ring. The caller alone
// talks to the driver, and has it move runs of pieces between the ring and the device.
#include "hal/src/copy/staging.hpp"

#include <optional>

#include "hal/src/copy/crew.hpp"
#include "hal/src/copy/move_bytes.hpp"
#include "hal/src/copy/ring.hpp"
#include "support/waiting.hpp"

namespace tenon {
namespace {

using namespace staging;

// Offsets count the bytes of `parts`.
class StagedCopy final : Crew::Job {
 public:
  StagedCopy(Stream& stream, Ring& ring, tenon_direction direction, const Parts& parts)
      : stream_(stream),
        ring_(ring),
        direction_(direction),
        parts_(parts),
        bytes_(parts.bytes()),
        start_(ring.start(bytes_)),
        submission_(stream.device(), stream.handle(), direction) {
    if (bytes_ >= kLeastBytes)
      offer_.emplace(stream.device().runtime().service<Crew>(), static_cast<Job&>(*this));
  }

  void upload() {
    while (sent_ < bytes_) {
      if (allowed_ < bytes_ && allowed_ - claimed_ < kRingBytes / 4) {
        if (allowed_ != 0) ring_.poll();
        allow_before(ring_.passed() + kRingBytes);
      }
      if (moved() >= sent_ + next_transfer()) {
        send(std::min({moved_ - sent_, kMostTransferBytes, room_before_wrap()}));
      } else if (!move_one_piece()) {
        wait();
      }
    }
  }

  void download() {
    while (moved() < bytes_) {
      const bool sends = sent_ < bytes_ && sent_ + next_transfer() <= moved_ + kRingBytes;
      if (sends) send(next_transfer());
      if (allowed_ - claimed_ < kMostTransferBytes) {
        ring_.poll();
        allow_before(ring_.passed());
      }
      if (!sends && !move_one_piece()) wait();
    }
  }

 private:
  void help() noexcept override {
    while (move_one_piece()) {
    }
  }

  // The part, with the ring in the place of one end.
  tenon_pitched packed(const tenon_copy_box& part, uint64_t offset) const {
    return {ring_.address(start_ + offset), part.row_bytes, part.row_bytes * part.rows};
  }

  bool move_one_piece() {
    uint64_t begin = claimed_;
    uint64_t end = 0;
    do {
      if (begin >= allowed_) return false;
      end = std::min(begin + kPieceBytes, bytes_);
    } while (!claimed_.compare_exchange_weak(begin, end));
    parts_.visit(begin, end, [&](tenon_copy_box part, uint64_t offset) {
      (direction_ == TENON_TO_HOST ? part.from : part.to) = packed(part, offset);
      for_each_row(part, move_past_caches);
    });
    finish_moving();
    piece_end(begin).store(end, std::memory_order_release);
    return true;
  }

  std::atomic<uint64_t>& piece_end(uint64_t begin) {
    return piece_ends_[begin / kPieceBytes % piece_ends_.size()];
  }

  // Every piece before this offset has been moved.
  uint64_t moved() {
    for (uint64_t end = 0; (end = piece_end(moved_).load(std::memory_order_acquire)) > moved_;) {
      moved_ = end;
    }
    return moved_;
  }

  // Opens the whole pieces before a position of the ring.
  void allow_before(uint64_t position) {
    const uint64_t offset = position - std::min(position, start_);
    const uint64_t allowed = offset >= bytes_ ? bytes_ : offset / kPieceBytes * kPieceBytes;
    if (allowed <= allowed_) return;
    allowed_ = allowed;
    if (offer_) offer_->invite((allowed - claimed_) / kPieceBytes);
  }

  uint64_t room_before_wrap() const { return kRingBytes - (start_ + sent_) % kRingBytes; }

  uint64_t next_transfer() const {
    const uint64_t left = bytes_ - sent_;
    const uint64_t from_the_ends = std::min(sent_, left / 2 / kPieceBytes * kPieceBytes);
    return std::min({std::clamp(from_the_ends, kLeastTransferBytes, kMostTransferBytes), left,
                     room_before_wrap()});
  }

  void send(uint64_t bytes) {
    parts_.visit(sent_, sent_ + bytes, [&](tenon_copy_box part, uint64_t offset) {
      host_end(part, direction_) = packed(part, offset);
      submission_.add(part);
    });
    submission_.flush();
    sent_ += bytes;
    ring_.mark(stream_, start_ + sent_);
  }

  // For the device if the helpers are done, or else briefly for them. It goes by what the loops
  // last saw, so that it never blocks while they have something to send.
  void wait() {
    if (moved_ == allowed_) return ring_.wait_for_oldest();
    const uint64_t before = moved_;
    if (!spin_until(std::chrono::microseconds(10), [&] { return moved() != before; })) {
      std::this_thread::yield();
    }
  }

  Stream& stream_;
  Ring& ring_;
  const tenon_direction direction_;
  const Parts& parts_;
  const uint64_t bytes_;
  const uint64_t start_;
  alignas(64) Submission submission_;
  uint64_t sent_ = 0;
  uint64_t moved_ = 0;
  alignas(64) std::atomic<uint64_t> allowed_ = 0;
  std::atomic<uint64_t> claimed_ = 0;
  alignas(64) std::array<std::atomic<uint64_t>, kRingBytes / kPieceBytes> piece_ends_{};
  std::optional<Crew::Offer> offer_;  // last, so that the helpers leave first
};

}  // namespace

bool copy_staged(Stream& stream, tenon_direction direction, const Parts& parts) {
  const BorrowedRing ring(stream);
  if (!ring.get()) return false;
  StagedCopy copy(stream, *ring.get(), direction, parts);
  if (direction == TENON_TO_HOST) {
    copy.download();
  } else {
    copy.upload();
  }
  return true;
}

}  // namespace tenon
