#pragma once

#include <cstdint>
#include <functional>

#include "tests/engine/sim_disk.h"

// Replaces operator new in the test program, except under sanitizers, which have their own.
namespace bloomgate::test {

inline constexpr bool kCanFailAllocations = !BLOOMGATE_SANITIZED;

struct AllocationReport {
  std::uint64_t allocation_count = 0;
  /// Of those, how many followed a write to the WAL of an UncountedDisk.
  std::uint64_t count_after_wal_write = 0;
  /// Of those, how many were aligned to a cache line, as the parts of layers are.
  std::uint64_t aligned_count = 0;
  /// The operation ended with std::bad_alloc.
  bool has_thrown = false;
};

/// Runs `operation`, in which this thread's allocation number `failing_index` throws.
AllocationReport run_with_allocation_fault(std::uint64_t failing_index,
                                           const std::function<void()>& operation);
inline AllocationReport count_allocations(const std::function<void()>& operation) {
  return run_with_allocation_fault(UINT64_MAX, operation);
}

/// A SimDisk whose own allocations are neither counted nor failed.
class UncountedDisk final : public storage::Folder {
 public:
  explicit UncountedDisk(const Files& files = {}) : disk_(files) {}

  [[nodiscard]] Files get_files() const { return disk_.files(); }

  [[nodiscard]] std::string path_of(const std::string& name) const override { return name; }
  std::vector<std::string> list() override;
  std::unique_ptr<storage::File> open(const std::string& name) override;
  std::optional<std::string> read_whole(const std::string& name) override;
  std::unique_ptr<storage::File> create(const std::string& name) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& name) override;
  void sync() override;
  std::uint64_t free_bytes() override;

 private:
  SimDisk disk_;
};

}  // namespace bloomgate::test
