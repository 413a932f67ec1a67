#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace bloomgate::filter {

using CodePoint = std::int32_t;

/// A constant set of code points: a bitmap below `kBitmapSize`, and a binary search from there on.
template <CodePoint kBitmapSize>
class CodePointSet {
 public:
  /// `bounds` holds the first and the last code point of each range, in ascending order, and must
  /// have static storage duration.
  explicit constexpr CodePointSet(std::span<const CodePoint> bounds) : bounds_(bounds) {
    for (std::size_t i = 0; i < bounds.size(); i += 2) {
      const auto end = static_cast<std::size_t>(std::min(bounds[i + 1] + 1, kBitmapSize));
      for (auto bit = static_cast<std::size_t>(bounds[i]); bit < end;) {
        const std::size_t count = std::min(64 - bit % 64, end - bit);
        bitmap_[bit / 64] |= UINT64_MAX >> (64 - count) << bit % 64;
        bit += count;
      }
    }
  }

  /// `code` must not be negative.
  [[nodiscard]] bool contains(CodePoint code) const {
    const auto bit = static_cast<std::size_t>(code);
    if (code < kBitmapSize) return (bitmap_[bit / 64] >> bit % 64 & 1) != 0;
    const auto bound = std::ranges::lower_bound(bounds_, code);
    return bound != bounds_.end() && (*bound == code || (bound - bounds_.begin()) % 2 == 1);
  }

 private:
  std::span<const CodePoint> bounds_;
  std::array<std::uint64_t, kBitmapSize / 64> bitmap_{};
};

}  // namespace bloomgate::filter
