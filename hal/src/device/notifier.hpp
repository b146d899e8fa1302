#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "support/error.hpp"
#include "support/fork.hpp"

namespace tenon {

class Stream;

// The message is empty for TENON_OK.
using Completion = std::function<void(tenon_status status, const char* message)>;

// The thread that fires one stream's callbacks. It works from events, because drivers skip their
// own callbacks after a fault.
class Notifier {
 public:
  explicit Notifier(Stream& stream);

  void add(Completion callback);

  // Returns when every callback has fired; then the notifier is only destroyed. A callback may call
  // this, and the later ones fire inside that call.
  void finish();

  // The thread did not follow into a forked child.
  bool is_inherited() const { return made_at_.inherited(); }

 private:
  struct Queue;

  Stream& stream_;
  ForkMark made_at_;
  std::shared_ptr<Queue> queue_;  // shared with the thread, which may outlive the runtime
  std::thread thread_;
};

}  // namespace tenon
