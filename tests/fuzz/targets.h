#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace bloomgate::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  /// Good inputs to start from.
  std::vector<std::string> (*seeds)();
};

extern const Target kRequests;
extern const Target kKeys;
extern const Target kCommands;
extern const Target kKeyRules;
extern const Target kLog;
extern const Target kSnapshot;
extern const Target kManifest;
extern const Target kTokens;
extern const Target kSettings;

/// Aborts, which the fuzzer reports with the input, unless the condition holds.
void require(bool holds, std::source_location where = std::source_location::current());

/// Requires a message that can stand in a reply or a log: one line of UTF-8.
void require_printable(std::string_view message);

}  // namespace bloomgate::fuzz
