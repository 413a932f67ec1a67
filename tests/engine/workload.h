#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "tests/engine/support.h"

namespace bloomgate::test {

enum class Fsync : std::uint8_t { kAlways, kNowAndThen };

/// Seeded requests to one server after another on the same disk, and the oracle for them.
///
/// A server must start by itself, undamaged, in a state that the requests have passed through. That
/// is the last acknowledged state, or, if the disk has lost unsynced bytes, any since the last
/// sync. Whatever breaks this fails the running test.
class Workload {
 public:
  /// Filters get `options.defaults`. The clock is the workload's own.
  Workload(SimDisk& disk, std::uint64_t seed, Fsync fsync, engine::EngineOptions options,
           bool merges);
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  /// Starts a server, checks it, sends it up to `steps` requests and kills it. False if a fault
  /// ended it before that.
  bool live(int steps);

 private:
  /// For each filter, the copies of each key.
  using State = std::map<std::string, std::multiset<std::string>>;

  void check_recovery();
  void step();
  void snapshot();
  void change_a_filter();
  void add(const std::string& name, State& next);
  void remove(const std::string& name, State& next);
  void merge(const std::string& name, const std::string& source, State& next);
  void import(const std::string& name, const std::string& source, State& next);
  void let_windows_pass();
  [[nodiscard]] std::string difference(const State& state);
  [[nodiscard]] std::string difference(const std::string& name,
                                       const std::multiset<std::string>& stored);
  void attempt(State next, const std::function<void()>& request);
  void tolerating_faults(const std::function<void()>& work);
  void forget_before(std::size_t state);
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

  SimDisk* disk_;
  std::mt19937_64 random_;
  Fsync fsync_;
  engine::EngineOptions options_;
  bool merges_;
  storage::Time now_{std::chrono::hours(1000)};
  std::optional<Server> server_;
  /// The last synced state, then each since. After a crash, the last may be unacknowledged.
  std::vector<State> states_{1};
  std::size_t acknowledged_ = 0;
  std::uint64_t losses_at_start_ = 0;
};

}  // namespace bloomgate::test
