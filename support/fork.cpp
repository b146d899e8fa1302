#include "support/fork.hpp"

#include <pthread.h>

namespace tenon {

std::atomic<uint32_t> fork_depth = 0;

[[maybe_unused]] static const int kWatchingForks =
    pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });

}  // namespace tenon
