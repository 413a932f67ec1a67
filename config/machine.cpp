#include "config/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace bloomgate::config {
namespace {

namespace fs = std::filesystem;

// The leading numbers of a file. "max" and -1, which mean no limit, are left out.
std::vector<double> numbers_in(const fs::path& file) {
  std::ifstream in(file);
  std::vector<double> numbers;
  for (double number = 0; in >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void apply_limits(const fs::path& group, Machine& machine) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    for (const double bytes : numbers_in(group / file)) {
      machine.memory_bytes = std::min(machine.memory_bytes, static_cast<std::uint64_t>(bytes));
    }
  }
  std::vector<double> quota_and_period;
  for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    std::ranges::copy(numbers_in(group / file), std::back_inserter(quota_and_period));
  }
  if (quota_and_period.size() == 2) {
    const double cores = std::ceil(quota_and_period[0] / quota_and_period[1]);
    machine.cores = static_cast<unsigned>(std::min<double>(machine.cores, cores));
  }
}

unsigned allowed_cores() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<unsigned>(CPU_COUNT(&allowed));
  }
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

Machine inspect_machine(const fs::path& root) {
  Machine machine{.cores = allowed_cores(),
                  .memory_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) *
                                                             ::sysconf(_SC_PAGESIZE))};
  // Each line is ID:CONTROLLERS:PATH, with no controllers for version 2. A container sees its own
  // group at the top of the mount whatever PATH says, so every level on the way is read.
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    apply_limits(group, machine);
    for (const fs::path& level : fs::path(path).relative_path()) {
      apply_limits(group /= level, machine);
    }
  }
  return machine;
}

}  // namespace bloomgate::config
