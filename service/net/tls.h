#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "service/net/watched_files.h"

namespace boost::asio::ssl {
class context;  // NOLINT(readability-identifier-naming)
}

namespace bloomgate::net {

/// A certificate and key that follow changes to their files.
class Tls {
 public:
  using Context = std::shared_ptr<boost::asio::ssl::context>;

  /// Throws config::SettingError if the files are unusable or do not belong together.
  Tls(const std::filesystem::path& certificate, const std::filesystem::path& key);

  void reload_if_changed() { files_.reload_if_changed(); }
  /// For a new connection, which keeps it.
  [[nodiscard]] Context context() const;

 private:
  mutable std::mutex mutex_;
  Context context_;
  WatchedFiles files_;
};

}  // namespace bloomgate::net
