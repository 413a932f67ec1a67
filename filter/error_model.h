#pragma once

#include <array>
#include <cstdint>

namespace bloomgate::filter {

inline constexpr std::uint32_t kLineBytes = 64;
inline constexpr std::uint32_t kLineBits = kLineBytes * 8;
/// One 64-bit word of hash holds seven 9-bit positions.
inline constexpr std::uint32_t kMaxBitsPerLine = 7;
inline constexpr std::uint32_t kMaxLinesPerKey = 16;

/// The false-positive rate of a layer in which a key sets `bits_per_line` bits in each of
/// `lines_per_key` lines. The textbook formula is too optimistic for that layout, because lines
/// are loaded unevenly and the crowded ones answer for most errors.
///
/// The same holds for a line of `line_cells` counters.
///
/// `load` is the mean number of distinct keys offered to a line. The number in any one line is
/// taken as Poisson, which is exact for large layers and pessimistic for tiny ones.
class ErrorModel {
 public:
  ErrorModel(std::uint32_t lines_per_key, std::uint32_t bits_per_line,
             std::uint32_t line_cells = kLineBits);

  [[nodiscard]] double rate_at_load(double load) const;
  [[nodiscard]] double load_at_rate(double rate) const;

  /// A key that is a false positive when it is added is not counted as an item, so items per line
  /// fall behind the load. A layer closed by its item count must be sized with these.
  [[nodiscard]] double items_at_load(double load) const;
  [[nodiscard]] double load_at_items(double items_per_line) const;

 private:
  struct Term {
    double weight;
    double decay;
  };

  std::uint32_t lines_per_key_;
  /// One line matches with probability sum(weight * exp(-decay * load)).
  std::array<Term, kMaxBitsPerLine + 1> terms_{};
};

}  // namespace bloomgate::filter
