#pragma once

#include <cstdint>
#include <string>

namespace bloomgate::storage {

/// Damage to a file of the data folder.
struct Finding {
  std::string file;
  std::uint64_t offset = 0;
  std::string what;

  [[nodiscard]] std::string to_string() const {
    return file + " is damaged at offset " + std::to_string(offset) + ": " + what;
  }
};

}  // namespace bloomgate::storage
