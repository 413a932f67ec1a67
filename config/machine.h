#pragma once

#include <cstdint>
#include <filesystem>

namespace bloomgate::config {

/// What this process may use: the machine's size, lowered by CPU affinity and by its cgroup and
/// that group's parents, in version 1 or 2.
struct Machine {
  unsigned cores = 1;
  std::uint64_t memory_bytes = 0;
};

/// `root` is the folder that holds proc/ and sys/.
Machine inspect_machine(const std::filesystem::path& root = "/");

}  // namespace bloomgate::config
