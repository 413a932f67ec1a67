#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "service/engine/error.h"

namespace bloomgate::engine {

/// Which filters are copies of another server's, and how fresh each is. The names never change, so
/// any thread may call anything, and no call takes a lock.
class Copies {
 public:
  using Clock = std::chrono::steady_clock;

  struct Status {
    std::string_view name;
    /// Since the time last confirmed, or else since the start.
    std::chrono::duration<double> age;
    bool is_fresh = false;
  };

  explicit Copies(std::span<const config::Declaration> declarations);

  [[nodiscard]] bool contains(std::string_view name) const { return copies_.contains(name); }
  /// The copy in the catalog holds all that the central server had acknowledged by `time`.
  void confirm(const std::string& name, Clock::time_point time);

  /// Throws an Error if `name` is a copy.
  void require_local(std::string_view name) const;
  /// Throws an Error if `name` is a copy that is too old, or that this process has yet to fetch.
  void require_fresh(std::string_view name) const;
  void require_all_fresh() const;
  [[nodiscard]] std::vector<Status> statuses() const;

  [[nodiscard]] static Error unfetched(std::string_view name);

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::min();

  struct Copy {
    Clock::duration max_staleness{};
    std::atomic<Clock::time_point> confirmed{kNever};
  };

  Clock::time_point start_ = Clock::now();
  std::map<std::string, Copy, std::less<>> copies_;
};

}  // namespace bloomgate::engine
