#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bloomgate::resp {

/// A compiled Redis glob pattern, on bytes: `*`, `?`, `[a-c]`, `[^a-c]` and `\`. The syntax differs
/// from that of fnmatch(), which would also end a name at a zero byte.
///
/// Compiling takes time linear in the pattern, and matching takes time linear in the name: at most
/// nine word operations for each byte, whatever the pattern.
class GlobPattern {
 public:
  explicit GlobPattern(std::string_view pattern);

  /// `name` must have at most config::kMaxNameBytes bytes.
  [[nodiscard]] bool matches(std::string_view name) const;

 private:
  // A bit-parallel nondeterministic automaton (Shift-And). An element is a part of the pattern that
  // matches one byte, and state N means that the first N elements have matched.

  std::size_t element_count_ = 0;
  /// The 64-bit words in a set of states.
  std::size_t word_count_ = 0;
  /// For each byte value, the set of states that it can enter from the preceding state.
  std::vector<std::uint64_t> transitions_;
  /// The set of states at a `*`, which stay active on any byte.
  std::vector<std::uint64_t> star_states_;
};

}  // namespace bloomgate::resp
