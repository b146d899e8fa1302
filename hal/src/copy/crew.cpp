#include "hal/src/copy/crew.hpp"

#include <algorithm>

#include "hal/src/copy/sizes.hpp"
#include "support/cores.hpp"
#include "support/thread.hpp"
#include "support/waiting.hpp"

namespace tenon {

Crew::Offer::Offer(Crew& crew, Job& job) : crew_(crew) {
  for (Board& board : crew.boards_) {
    Job* none = nullptr;
    if (board.job.compare_exchange_strong(none, &job)) {
      board_ = &board;
      return;
    }
  }
}

Crew::Offer::~Offer() {
  if (!board_) return;
  invite(0);
  while (!spin_until(kIdleSpin, [&] { return board_->count.load().working == 0; })) {
    std::this_thread::yield();
  }
  board_->job = nullptr;
}

void Crew::Offer::invite(uint64_t helpers) {
  if (!board_) return;
  Board::Count count = board_->count;
  uint16_t seats = 0;
  do {
    seats = std::min(helpers, crew_.threads_->size() - count.working);
  } while (!board_->count.compare_exchange_weak(count, {seats, count.working}));
  crew_.wake(seats);
}

Crew::Crew(Runtime&) : threads_(std::make_unique<std::vector<std::thread>>()) {
  const uint64_t helpers = std::min<uint64_t>(usable_cores(), staging::kMostThreads) - 1;
  threads_->reserve(helpers);
  try {
    while (threads_->size() < helpers) {
      threads_->push_back(start_thread("tenon-copy", [this] { serve(); }));
    }
  } catch (const std::exception&) {
    // Any number of helpers will do.
  }
}

Crew::~Crew() {
  if (started_at_.inherited()) {
    static_cast<void>(threads_.release());
    return;
  }
  stopping_ = true;
  ++calls_;
  wake_sleepers(calls_);
  for (std::thread& thread : *threads_) thread.join();
}

// Each wake costs the waker microseconds, so those who wake up wake the rest.
void Crew::wake(int64_t wanted) {
  const int64_t missing = std::min<int64_t>(wanted - looking_, sleeping_);
  if (missing <= 0) return;
  ++calls_;
  wake_sleepers(calls_, std::min<int64_t>(missing, staging::kWakeFan));
}

Crew::Board* Crew::take_seat() {
  for (Board& board : boards_) {
    for (Board::Count count = board.count; count.seats != 0;) {
      const Board::Count seated{uint16_t(count.seats - 1), uint16_t(count.working + 1)};
      if (board.count.compare_exchange_weak(count, seated)) return &board;
    }
  }
  return nullptr;
}

void Crew::serve() {
  for (bool slept = false;;) {
    const uint32_t calls = calls_;
    if (stopping_) return;
    Board* board = nullptr;
    ++looking_;
    spin_until(kIdleSpin, [&] { return (board = take_seat()) != nullptr; });
    --looking_;
    if (board) {
      if (slept) wake(board->count.load().seats);
      board->job.load()->help();
      Board::Count count = board->count;
      while (
          !board->count.compare_exchange_weak(count, {count.seats, uint16_t(count.working - 1)})) {
      }
    } else {
      ++sleeping_;
      sleep_while_equal(calls_, calls);
      --sleeping_;
    }
    slept = !board;
  }
}

}  // namespace tenon
