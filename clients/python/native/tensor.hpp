#pragma once

#include "clients/python/native/memory.hpp"
#include "clients/python/native/view.hpp"

namespace tenon::python {

// One call's use of its arrays: on a stream, or at once if that is null.
struct Use {
  Stream* stream = nullptr;
  const Stream* follows = nullptr;  // a default stream, which the call need wait for only once
};

// Elements on a device. It remembers the stream that last used it, so that neither its next use nor
// its end can overtake that work.
class Tensor {
 public:
  // New memory, for a view with no gaps.
  Tensor(const View& layout, const Ref<Pool>& pool, Stream* stream = nullptr);
  // Over memory that `owner` keeps alive.
  Tensor(const View& view, std::shared_ptr<void> owner);
  Tensor(const Tensor&) = delete;
  ~Tensor();

  // Orders the next use after the earlier ones.
  void prepare_for(Use& next);
  // The stream's work so far uses the tensor.
  void note_queued(Stream& stream);
  // Another library may now work on it, on the device's default stream.
  void share() { shared_on_ = view.device->default_stream(); }

  View view;

 private:
  bool is_busy() const { return last_stream_ && !last_stream_->is_done(ticket_); }
  void hand_to(Stream& stream);

  Ref<Pool> pool_;
  std::shared_ptr<void> owner_;
  Ref<Stream> last_stream_;
  uint64_t ticket_ = 0;
  Stream* shared_on_ = nullptr;
};

// Both ways with no copy, in dlpack.cpp.
Ref<Tensor> from_dlpack(nb::handle array);
// Null where that would take a call to Python code.
Ref<Tensor> try_quick_import(nb::handle array);
void bind_dlpack(nb::class_<Tensor>& bound);

}  // namespace tenon::python
