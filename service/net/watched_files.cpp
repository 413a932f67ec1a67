#include "service/net/watched_files.h"

#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include <spdlog/spdlog.h>

#include "config/values.h"

namespace bloomgate::net {

WatchedFiles::WatchedFiles(std::vector<std::filesystem::path> paths, Use use)
    : paths_(std::move(paths)), use_(std::move(use)), contents_(read()) {
  use_(contents_);
  // A pipe, as from the shell's <(...), can be read only once.
  for (const auto& path : paths_) are_regular_ = are_regular_ && is_regular_file(path);
}

std::vector<std::string> WatchedFiles::read() const {
  std::vector<std::string> contents;
  for (const std::filesystem::path& path : paths_) {
    std::ifstream file(path, std::ios::binary);
    try {
      if (!file) throw std::system_error(errno, std::generic_category());
      contents.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    } catch (const std::system_error& error) {
      throw config::SettingError("cannot read " + path.string() + ": " + error.code().message());
    }
  }
  return contents;
}

void WatchedFiles::reload_if_changed() {
  if (!are_regular_) return;
  try {
    std::vector<std::string> contents = read();
    if (contents == contents_) return;
    contents_ = std::move(contents);
    last_failure_.clear();
    use_(contents_);
    spdlog::info("reloaded {}", paths_[0].string());
  } catch (const std::exception& error) {
    if (last_failure_ == error.what()) return;
    last_failure_ = error.what();
    spdlog::error("{}; keeping what was loaded before", last_failure_);
  }
}

}  // namespace bloomgate::net
