#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "config/config.h"
#include "service/client/url.h"
#include "service/engine/engine.h"
#include "service/engine/periodic.h"

namespace bloomgate::cli {

/// Where a followed filter comes from.
struct Source {
  /// For a declaration that follows. Tries its URL and files without connecting, and throws
  /// config::SettingError.
  explicit Source(const config::Declaration& declaration);

  /// With the token that is in its file now.
  [[nodiscard]] client::Url export_url() const;

  std::string name;
  config::Upstream upstream;
};

/// Keeps one filter in step with the central server, on a thread of its own. Its destruction does
/// not wait for that server.
class Follower {
 public:
  /// The engine must be ready.
  Follower(engine::Engine& engine, Source source);

 private:
  void poll(const std::stop_token& stop);
  void fetch(const std::stop_token& stop);

  engine::Engine* engine_;
  Source source_;
  /// Of the copy that the engine holds.
  std::string etag_;
  /// Empty while polls succeed.
  std::string failure_;
  std::chrono::milliseconds pause_{0};
  engine::Periodic thread_;
};

}  // namespace bloomgate::cli
