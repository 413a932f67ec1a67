#include "service/monitor/counters.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

namespace bloomgate::monitor {
namespace {

// Written by one thread, so it needs no locked instruction.
class Count {
 public:
  void add(std::uint64_t amount) { value_.store(get() + amount, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

struct alignas(64) ThreadCounters : Counters<Count> {};

struct Registry {
  std::mutex mutex;
  std::list<ThreadCounters> threads;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

ThreadCounters& own() {
  thread_local ThreadCounters* counters = [] {
    const std::scoped_lock lock(registry().mutex);
    return &registry().threads.emplace_back();
  }();
  return *counters;
}

template <std::size_t Size>
void accumulate(std::array<std::uint64_t, Size>& sums, const std::array<Count, Size>& counts) {
  for (std::size_t i = 0; i < Size; ++i) sums[i] += counts[i].get();
}

}  // namespace

void count_keys(Operation operation, std::span<const std::uint8_t> answers) {
  auto& by_answer = own().keys[static_cast<std::size_t>(operation)];
  for (std::uint8_t answer = 0; answer < 2; ++answer) {
    std::uint32_t count = 0;
    for (const std::uint8_t given : answers) count += given == answer ? 1 : 0;
    by_answer[answer].add(count);
  }
}

void count_requests(Operation operation, std::uint64_t requests, std::chrono::nanoseconds each) {
  const auto nanoseconds = static_cast<std::uint64_t>(each.count());
  const auto* bound = std::ranges::find_if(
      kLatencyBounds, [&](std::uint64_t micros) { return nanoseconds <= micros * 1000; });
  auto& latency = own().latency[static_cast<std::size_t>(operation)];
  latency.buckets[static_cast<std::size_t>(bound - kLatencyBounds.begin())].add(requests);
  latency.nanoseconds.add(nanoseconds * requests);
}

void count_error(engine::Code code) { own().errors[static_cast<std::size_t>(code)].add(1); }

Counters<std::uint64_t> sum_counters() {
  Counters<std::uint64_t> sums;
  const std::scoped_lock lock(registry().mutex);
  for (const ThreadCounters& thread : registry().threads) {
    for (std::size_t operation = 0; operation < kOperations; ++operation) {
      accumulate(sums.keys[operation], thread.keys[operation]);
      accumulate(sums.latency[operation].buckets, thread.latency[operation].buckets);
      sums.latency[operation].nanoseconds += thread.latency[operation].nanoseconds.get();
    }
    accumulate(sums.errors, thread.errors);
  }
  return sums;
}

}  // namespace bloomgate::monitor
