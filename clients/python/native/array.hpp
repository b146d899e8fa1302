#pragma once

#include "clients/python/native/tensor.hpp"

namespace tenon::python {

void import_numpy();

// An argument of one call: a Tensor, a NumPy array, or anything else with DLPack.
struct Array {
  // In place.
  static Array of(nb::handle given);
  static Array writable(nb::handle given);
  // Row-major and of that type, if any; as a converted copy if need be. It also takes lists.
  static Array dense(nb::handle given, tenon_type type);
  // Row-major, with the type and shape of `like`.
  static Array new_numpy(const View& like);
  static Array from(const Ref<Tensor>& tensor) {
    return {tensor->view, tensor.object(), tensor.get()};
  }

  void prepare_for(Use& use) const {
    if (tensor) tensor->prepare_for(use);
  }
  // A NumPy array cannot remember the stream, so for one this waits.
  void note_queued(Stream& stream) const {
    tensor ? tensor->note_queued(stream) : stream.synchronize();
  }

  View view;
  nb::object object;
  Tensor* tensor = nullptr;
};

// Between row-major arrays of one type and shape. It blocks if the stream is null.
void copy(const Array& target, const Array& source, Stream* stream);

}  // namespace tenon::python
