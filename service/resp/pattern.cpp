#include "service/resp/pattern.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "config/filter_settings.h"

namespace bloomgate::resp {
namespace {

constexpr std::size_t kByteValues = 256;
constexpr std::size_t kWordBits = 64;
constexpr std::size_t kMaxWordCount = config::kMaxNameBytes / kWordBits + 1;

using ByteSet = std::bitset<kByteValues>;

unsigned char take(std::string_view& rest) {
  const auto first = static_cast<unsigned char>(rest[0]);
  rest.remove_prefix(1);
  return first;
}

bool skip(std::string_view& rest, char wanted) {
  if (!rest.starts_with(wanted)) return false;
  rest.remove_prefix(1);
  return true;
}

// From behind a `[` to behind its `]`, or to the end of the pattern.
ByteSet take_set(std::string_view& pattern) {
  const bool is_negated = skip(pattern, '^');
  // By first byte, the exclusive end of the longest range: a wide range costs no more than a byte.
  std::array<std::size_t, kByteValues> range_ends{};
  while (!pattern.empty() && !skip(pattern, ']')) {
    const bool is_escaped = pattern.size() > 1 && skip(pattern, '\\');
    const std::size_t from = take(pattern);
    const bool is_range = !is_escaped && pattern.size() > 1 && skip(pattern, '-');
    const std::size_t to = is_range ? take(pattern) : from;
    std::size_t& range_end = range_ends[std::min(from, to)];
    range_end = std::max(range_end, std::max(from, to) + 1);
  }
  ByteSet members;
  for (std::size_t byte = 0, end = 0; byte < kByteValues; ++byte) {
    end = std::max(end, range_ends[byte]);
    members[byte] = (byte < end) != is_negated;
  }
  return members;
}

// Takes what stands for one byte off the pattern, and returns the bytes that it matches.
ByteSet take_element(std::string_view& pattern) {
  if (skip(pattern, '?')) return ByteSet().set();
  if (skip(pattern, '[')) return take_set(pattern);
  if (pattern.size() > 1) skip(pattern, '\\');
  return ByteSet().set(take(pattern));
}

std::uint64_t get_state_bit(std::size_t state) { return std::uint64_t{1} << state % kWordBits; }

}  // namespace

GlobPattern::GlobPattern(std::string_view pattern) : star_states_(kMaxWordCount) {
  std::vector<ByteSet> elements;
  // No name matches more elements than it has bytes, so the rest of such a pattern is irrelevant.
  while (!pattern.empty() && elements.size() <= config::kMaxNameBytes) {
    if (skip(pattern, '*')) {
      star_states_[elements.size() / kWordBits] |= get_state_bit(elements.size());
    } else {
      elements.push_back(take_element(pattern));
    }
  }
  static_assert((config::kMaxNameBytes + 1) / kWordBits < kMaxWordCount);
  element_count_ = elements.size();
  word_count_ = element_count_ / kWordBits + 1;
  transitions_.resize(kByteValues * word_count_);
  for (std::size_t state = 1; state <= element_count_; ++state) {
    for (std::size_t byte = 0; byte < kByteValues; ++byte) {
      if (!elements[state - 1][byte]) continue;
      transitions_[byte * word_count_ + state / kWordBits] |= get_state_bit(state);
    }
  }
}

bool GlobPattern::matches(std::string_view name) const {
  if (name.size() < element_count_) return false;
  const std::size_t last_word = word_count_ - 1;
  const std::uint64_t final_state = get_state_bit(element_count_);
  std::array<std::uint64_t, kMaxWordCount> states{1};
  for (const char byte : name) {
    // A trailing `*` matches the rest of the name.
    if ((states[last_word] & star_states_[last_word] & final_state) != 0) return true;
    const std::size_t row = static_cast<unsigned char>(byte) * word_count_;
    std::uint64_t carry = 0;
    std::uint64_t active_states = 0;
    for (std::size_t word = 0; word <= last_word; ++word) {
      const std::uint64_t previous = states[word];
      states[word] =
          ((previous << 1 | carry) & transitions_[row + word]) | (previous & star_states_[word]);
      carry = previous >> (kWordBits - 1);
      active_states |= states[word];
    }
    if (active_states == 0) return false;
  }
  return (states[last_word] & final_state) != 0;
}

}  // namespace bloomgate::resp
