#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace bloomgate::net {

/// Small files that are read again when they change. Contents are compared, not times, because a
/// Kubernetes secret changes by swapping a link further up its path.
class WatchedFiles {
 public:
  /// Takes the files' contents into use, or throws.
  using Use = std::function<void(const std::vector<std::string>&)>;

  /// Reads and uses the files. Throws config::SettingError if that fails.
  WatchedFiles(std::vector<std::filesystem::path> paths, Use use);

  /// A failure is logged once, and leaves the previous contents in use. Call from one thread.
  void reload_if_changed();

 private:
  [[nodiscard]] std::vector<std::string> read() const;

  std::vector<std::filesystem::path> paths_;
  Use use_;
  std::vector<std::string> contents_;
  std::string last_failure_;
  bool are_regular_ = true;
};

}  // namespace bloomgate::net
