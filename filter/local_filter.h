#pragma once

#include <istream>
#include <string_view>

#include "filter/filter.h"
#include "filter/key_rules.h"

namespace bloomgate {

/// An exported filter, for checks inside another program. Any number of threads may use one.
///
///     std::ifstream file("blocked.bgf", std::ios::binary);
///     const bloomgate::LocalFilter blocked(file);
///     if (blocked.may_contain("203.0.113.9")) ...
class LocalFilter {
 public:
  /// Reads the whole filter into memory. Throws std::runtime_error, naming the cause, if the
  /// stream is not an intact filter.
  explicit LocalFilter(std::istream& exported);

  /// The answer that the server gave for this key when the filter was exported. In a sliding
  /// window, keys go on expiring by this machine's clock.
  [[nodiscard]] bool may_contain(std::string_view key) const;
  /// The same for many keys, several times as fast. `answers[i]` becomes 1 or 0.
  void may_contain(std::span<const std::string_view> keys, filter::Answers answers) const;

  [[nodiscard]] const filter::Filter& filter() const { return filter_; }

 private:
  filter::Secret secret_{};
  filter::KeyRules key_rules_;
  filter::Filter filter_;
  bool has_window_ = false;
};

}  // namespace bloomgate
