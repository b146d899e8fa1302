#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "support/fork.hpp"

namespace tenon {

// A timeline in the Trace Event format, which Perfetto opens. Thread-safe.
class TraceFile {
 public:
  struct Slice {
    std::string name;
    uint64_t bytes = 0;
    int64_t start = 0;  // in nanoseconds, as `now`
    int64_t end = 0;
  };

  // The process has one for each path, which is never closed. While another process writes to the
  // path, this one adds its id to the name.
  static TraceFile& at(const std::string& path);

  static int64_t now();

  // A track other than a thread's own, which is numbered as the thread is.
  int add_track(const std::string& name);
  void add(int track, const std::string& device, const Slice& slice);

  // After this the file is complete JSON.
  void flush() noexcept;

 private:
  explicit TraceFile(const std::string& path);

  void append(const std::string& event);

  ForkMark opened_at_;
  const int process_;
  int descriptor_;
  std::mutex mutex_;
  std::string pending_;
  std::atomic<int> last_track_ = 1 << 30;  // above every thread's id
};

}  // namespace tenon
