#pragma once

#include <string>
#include <string_view>

#include "config/config.h"

namespace bloomgate::config {

/// Makes a Declaration from the keys of its table, in any order. Calls throw SettingError.
class DeclarationBuilder {
 public:
  explicit DeclarationBuilder(std::string_view name);

  void set(std::string_view key, const Input& input);
  /// Refuses keys that do not go together.
  [[nodiscard]] Declaration finish() const;

 private:
  bool set_upstream(std::string_view key, const Input& input);

  Declaration declaration_;
  Upstream upstream_;
  /// For messages: a key that only a follower may have, and one that it may not.
  std::string follower_key_;
  std::string local_key_;
};

}  // namespace bloomgate::config
