#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "filter/error_model.h"

namespace bloomgate::filter {

/// One cache line of bits. Bit `p` is bit `p % 64` of word `p / 64`.
struct alignas(kLineBytes) Line {
  std::array<std::uint64_t, kLineBytes / 8> words;

  /// The word that holds the position in the lowest nine bits of `cells`.
  std::atomic_ref<std::uint64_t> word_at(std::uint64_t cells) {
    return std::atomic_ref(words[cells / 64 % words.size()]);
  }
};

/// Starts to fetch an object into the cache, all of its lines at once.
inline void prefetch_bytes(const void* object, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes + kLineBytes - 1; at += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(object) + std::min(at, bytes - 1));
  }
}

/// Totals over all arrays of the process.
struct LineMemory {
  /// Of arrays that are not on the heap.
  std::uint64_t mapped_bytes = 0;
  /// Of arrays that may not be entirely resident yet.
  std::uint64_t unpopulated_bytes = 0;
  /// Of arrays that have been retired but not destroyed.
  std::uint64_t retired_bytes = 0;
};

LineMemory get_line_memory();

/// Zeroed lines. From 64 KiB on, an array takes no memory until it is written to, and its
/// destructor returns its pages to the kernel. From 2 MiB on, it has its own mapping, with huge
/// pages.
class LineArray {
 public:
  /// Further arrays go on the heap, because vm.max_map_count is 65,530 by default.
  static constexpr std::uint64_t kMaxMappings = 16'384;

  /// Throws std::bad_alloc.
  explicit LineArray(std::uint64_t lines);
  ~LineArray();
  LineArray(const LineArray&) = delete;
  LineArray& operator=(const LineArray&) = delete;

  [[nodiscard]] Line* data() const { return lines_; }

  /// Takes all page faults now, so that adds do not. Slow for large arrays; safe beside other use.
  void populate() const;
  /// False until populate() starts, except for a small array.
  [[nodiscard]] bool is_populated() const { return is_populated_; }
  /// Marks the array as dropped by its owner, though readers may still hold it. Stops populate().
  void retire() const;

 private:
  std::size_t bytes_;
  Line* lines_ = nullptr;
  bool is_mapped_;
  mutable std::atomic<bool> is_populated_;
  mutable std::atomic<bool> is_retired_{false};
};

}  // namespace bloomgate::filter
