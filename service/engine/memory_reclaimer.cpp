#include "service/engine/memory_reclaimer.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "filter/line_array.h"

namespace bloomgate::engine {
namespace {

using namespace std::chrono_literals;

// Less uncounted memory than this is not worth a trim or a wait.
constexpr std::uint64_t kToleranceBytes = std::uint64_t{8} << 20;
// Not charged: stacks, static data and the tops of the arenas, which measure like fragmentation.
constexpr std::uint64_t kUnchargedBytes = std::uint64_t{16} << 20;
// A trim visits every free block. The pause after it is this many times its duration.
constexpr int kTrimPauseFactor = 100;
constexpr std::chrono::steady_clock::duration kMaxTrimPause = 4s;
// A snapshot or a request releases a dropped layer well within this time.
constexpr auto kRetiredLayerTimeout = 2s;

std::uint64_t subtract_saturating(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

// Resident memory that no file backs. Zero without /proc.
std::uint64_t read_anonymous_bytes() {
  const int descriptor = ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  std::array<char, 256> text{};
  const bool has_text = ::read(descriptor, text.data(), text.size() - 1) > 0;
  ::close(descriptor);
  if (!has_text) return 0;
  std::array<std::uint64_t, 3> page_counts{};
  char* cursor = text.data();
  for (std::uint64_t& count : page_counts) count = std::strtoull(cursor, &cursor, 10);
  const auto [virtual_pages, resident_pages, file_pages] = page_counts;
  return subtract_saturating(resident_pages, file_pages) *
         static_cast<std::uint64_t>(::getpagesize());
}

}  // namespace

void configure_allocator() {
  // By default glibc raises both thresholds after each large request, and has 8 arenas per core.
  // Only the main arena's top is within reach of malloc_trim(), so the others keep up to 12 MiB.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 4 << 20);
  ::mallopt(M_ARENA_MAX, 4);
}

MemoryReclaimer::MemoryReclaimer(Budget& budget) : budget_(&budget), fragmentation_(budget) {
  budget.set_reclaim_hook([this](std::uint64_t bytes) { return reclaim_memory(bytes); });
}

MemoryReclaimer::~MemoryReclaimer() { budget_->set_reclaim_hook({}); }

void MemoryReclaimer::trim_if_due() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < next_periodic_trim_) return;
  if (fragmentation_.bytes() > 0 || read_anonymous_bytes() > budget_->used() + kToleranceBytes) {
    trim_heap();
  }
}

bool MemoryReclaimer::reclaim_memory(std::uint64_t bytes) {
  const bool has_memory = wait_for_retired_layers(bytes);
  if (unchecked_bytes_.fetch_add(bytes) + bytes < kToleranceBytes) return has_memory;
  const std::scoped_lock lock(mutex_);
  unchecked_bytes_ = 0;
  // An upper bound, since counted memory may not be resident yet, and recovery counts nothing.
  const std::uint64_t max_resident_bytes =
      read_anonymous_bytes() + filter::get_line_memory().unpopulated_bytes + budget_->used();
  if (max_resident_bytes + bytes > budget_->limit()) trim_heap();
  return has_memory;
}

bool MemoryReclaimer::wait_for_retired_layers(std::uint64_t bytes) {
  for (const Clock::time_point deadline = Clock::now() + kRetiredLayerTimeout;;) {
    const std::uint64_t retired_bytes = filter::get_line_memory().retired_bytes;
    const std::uint64_t available_bytes = budget_->available();
    // The budget itself rejects more than is available.
    if (bytes > available_bytes) return true;
    if (retired_bytes <= available_bytes - bytes + kToleranceBytes) {
      if (retired_bytes < timed_out_bytes_) timed_out_bytes_ = 0;
      return true;
    }
    if (retired_bytes == timed_out_bytes_ || Clock::now() > deadline) {
      timed_out_bytes_ = retired_bytes;
      return false;
    }
    std::this_thread::sleep_for(1ms);
  }
}

// After a trim, what is resident and not allocated is fragmentation.
void MemoryReclaimer::trim_heap() {
  const Clock::time_point start = Clock::now();
  ::malloc_trim(0);
  // Sampled before and after, so that a concurrent allocation or free is not taken for it.
  const std::uint64_t resident_bytes = read_anonymous_bytes();
  const filter::LineMemory before = filter::get_line_memory();
  const struct mallinfo2 heap = ::mallinfo2();
  const filter::LineMemory after = filter::get_line_memory();
  const std::uint64_t allocated_bytes =
      heap.uordblks + heap.hblkhd + std::max(before.mapped_bytes, after.mapped_bytes);
  const std::uint64_t stable_bytes = std::min(resident_bytes, read_anonymous_bytes());
  const auto compute_charge = [&](std::uint64_t nonresident_bytes) {
    const std::uint64_t bytes =
        subtract_saturating(stable_bytes + nonresident_bytes, allocated_bytes);
    return subtract_saturating(std::min<std::uint64_t>(bytes, heap.fordblks), kUnchargedBytes);
  };
  // Any part of the unpopulated layers may be resident, so the measurement is a range.
  fragmentation_.resize(std::clamp(fragmentation_.bytes(), compute_charge(0),
                                   compute_charge(after.unpopulated_bytes)));
  const Clock::time_point end = Clock::now();
  next_periodic_trim_ = end + std::min((end - start) * kTrimPauseFactor, kMaxTrimPause);
}

}  // namespace bloomgate::engine
