#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "service/storage/folder.h"

namespace bloomgate::storage {

/// Writes a new, large file from start to end, and sends it to the disk as it goes. A whole
/// filter's worth of dirty pages would count against the cgroup's memory, and make the log's writes
/// and syncs wait behind it.
class PacedWriter {
 public:
  /// Throws IoError at once if `expected_bytes` cannot fit: finding out by writing would fill the
  /// disk, and adds would be refused meanwhile.
  PacedWriter(Folder& folder, const std::string& name, std::uint64_t expected_bytes);

  void append(std::string_view bytes);
  /// The folder still has to be synced.
  void sync() { file_->sync(); }
  [[nodiscard]] std::uint64_t size() const { return written_; }

 private:
  std::unique_ptr<File> file_;
  std::uint64_t written_ = 0;
  std::uint64_t evicted_ = 0;
};

}  // namespace bloomgate::storage
