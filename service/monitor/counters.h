#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <span>

#include "service/engine/error.h"

// What requests count. Each thread counts on its own and a scrape sums them, because shared
// counters would bounce between cores and prometheus-cpp's histograms take a mutex.
namespace bloomgate::monitor {

enum class Operation : std::uint8_t { kAdd, kCheck, kRemove, kOther };
inline constexpr std::size_t kOperations = 4;

/// Upper bounds of the latency buckets, in microseconds.
inline constexpr auto kLatencyBounds = std::to_array<std::uint64_t>(
    {10, 25, 100, 250, 1'000, 2'500, 10'000, 25'000, 100'000, 250'000, 1'000'000, 10'000'000});

/// The answers of an accepted add, check or remove.
void count_keys(Operation operation, std::span<const std::uint8_t> answers);
void count_requests(Operation operation, std::uint64_t requests, std::chrono::nanoseconds each);
void count_error(engine::Code code);

template <typename Count>
struct Counters {
  struct Latency {
    /// Not cumulative; the last is for anything slower than the bounds.
    std::array<Count, kLatencyBounds.size() + 1> buckets{};
    Count nanoseconds{};
  };

  /// By Operation, then by answer.
  std::array<std::array<Count, 2>, kOperations> keys{};
  std::array<Latency, kOperations> latency{};
  std::array<Count, engine::kCodeNames.size()> errors{};
};

/// Over all threads, since the process started.
Counters<std::uint64_t> sum_counters();

}  // namespace bloomgate::monitor
