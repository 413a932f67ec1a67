#include "tests/engine/workload.h"

#include <utility>

#include <gmock/gmock.h>

#include "service/engine/salvage.h"

namespace bloomgate::test {
namespace {

constexpr std::size_t kKeys = 100;

}  // namespace

Workload::Workload(SimDisk& disk, std::uint64_t seed, Fsync fsync, engine::EngineOptions options,
                   bool merges)
    : disk_(&disk), random_(seed), fsync_(fsync), options_(std::move(options)), merges_(merges) {
  options_.clock = [this] { return now_; };
}

bool Workload::live(int steps) {
  bool survived = false;
  try {
    server_.emplace(*disk_, options_);
    check_recovery();
    for (int i = 0; i < steps && !testing::Test::HasFailure(); ++i) step();
    survived = true;
  } catch (const Crash&) {  // NOLINT(bugprone-empty-catch)
  } catch (const storage::IoError& error) {
    EXPECT_TRUE(disk_->fault_has_struck() || error.is_disk_full()) << error.what();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  disk_->before_call = nullptr;
  server_.reset();
  return survived;
}

void Workload::check_recovery() {
  ASSERT_EQ(server_->catalog_damage(), "");
  SimDisk copy(disk_->files());
  const engine::Report report = engine::verify(copy);
  ASSERT_FALSE(report.found_damage) << report.lines[0];

  const std::size_t oldest = disk_->losses() == losses_at_start_ ? acknowledged_ : 0;
  losses_at_start_ = disk_->losses();
  for (std::size_t state = states_.size(); state-- > oldest;) {
    if (!difference(states_[state]).empty()) continue;
    // What a server has shown once must never be taken back.
    states_.resize(state + 1);
    acknowledged_ = state;
    return forget_before(state);
  }
  FAIL() << "against the oldest state allowed, " << difference(states_[oldest]);
}

void Workload::step() {
  const std::uint64_t choice = below(12);
  if (choice < 2) return snapshot();
  if (choice == 2) return server_->store().sync_mark();
  if (choice == 3 && options_.defaults.window.count() > 0) return let_windows_pass();
  change_a_filter();
  if (fsync_ == Fsync::kNowAndThen && below(5) != 0) return;
  server_->store().sync();
  forget_before(acknowledged_);
}

// Other requests arrive between the file calls of the round.
void Workload::snapshot() {
  const std::size_t before = acknowledged_;
  bool is_nested = false;
  disk_->before_call = [&](std::string_view /*verb*/, const std::string& name) {
    if (is_nested || below(name.starts_with("filter-") ? 4 : 12) != 0) return;
    is_nested = true;
    change_a_filter();
    is_nested = false;
  };
  tolerating_faults([&] {
    server_->snapshot_all();
    forget_before(before);
  });
  disk_->before_call = nullptr;
}

void Workload::change_a_filter() {
  const auto any_name = [&] { return std::string(1, static_cast<char>('a' + below(3))); };
  const std::string name = any_name();
  const std::string other = any_name();
  State next = states_.back();
  const bool exists = next.contains(name);
  const std::uint64_t choice = below(14);
  if (!exists && choice < 5) {
    next[name];
    const config::NamedSettings settings{
        .like = next.contains(other) && other != name ? std::optional(other) : std::nullopt};
    attempt(next, [&] { server_->create(name, settings); });
  } else if (exists && choice == 0) {
    next[name].clear();
    attempt(next, [&] { server_->clear(name); });
  } else if (exists && choice == 1) {
    next.erase(name);
    attempt(next, [&] { server_->erase(name); });
  } else if (exists && choice < 5 && !next.contains(other)) {
    next[other] = std::move(next.extract(name).mapped());
    attempt(next, [&] { server_->patch(name, {.name = other}); });
  } else if (choice == 13 && next.contains(other)) {
    import(name, other, next);
  } else if (exists && choice >= 10 && options_.defaults.kind != filter::Kind::kBloom) {
    remove(name, next);
  } else if (exists && choice >= 10 && next.contains(other) && merges_) {
    merge(name, other, next);
  } else {
    add(name, next);
  }
}

void Workload::add(const std::string& name, State& next) {
  Keys keys(1 + below(6));
  std::vector<std::uint8_t> is_new;
  for (std::string& key : keys) {
    key = std::to_string(below(kKeys));
    is_new.push_back(next[name].contains(key) ? 0 : 1);
    next[name].insert(key);
  }
  attempt(next, [&] { EXPECT_EQ(server_->add(name, keys), is_new); });
}

void Workload::remove(const std::string& name, State& next) {
  std::multiset<std::string>& stored = next[name];
  Keys keys;
  for (std::uint64_t left = 1 + below(3); left > 0 && !stored.empty(); --left) {
    keys.push_back(
        stored.extract(std::next(stored.begin(), static_cast<int>(below(stored.size())))).value());
  }
  attempt(next, [&] { EXPECT_EQ(count_ones(server_->remove(name, keys)), keys.size()); });
}

void Workload::merge(const std::string& name, const std::string& source, State& next) {
  next[name].merge(std::multiset(next[source]));
  try {
    attempt(next, [&] { server_->merge(name, source); });
  } catch (const engine::Error& refusal) {
    EXPECT_THAT(refusal.code(), testing::AnyOf(engine::Code::kConflict, engine::Code::kFilterFull));
    states_.pop_back();
  }
}

void Workload::import(const std::string& name, const std::string& source, State& next) {
  next[name] = next[source];
  attempt(next, [&] { server_->import_file(name, server_->export_file(source), true); });
}

// No power cut takes the clock back, so all states lose their keys.
void Workload::let_windows_pass() {
  now_ += 2 * options_.defaults.window;
  for (State& state : states_) {
    for (auto& [name, keys] : state) keys.clear();
  }
  tolerating_faults([&] { server_->expire(); });
}

std::string Workload::difference(const State& state) {
  std::string found;
  for (const engine::FilterPtr& filter : server_->list()) {
    if (!state.contains(filter->pin()->name()))
      found += filter->pin()->name() + " should not exist; ";
  }
  for (const auto& entry : state) {
    const auto refusal = refusal_of([&] { found += difference(entry.first, entry.second); });
    if (refusal) found += std::string(refusal->what()) + "; ";
  }
  return found;
}

std::string Workload::difference(const std::string& name,
                                 const std::multiset<std::string>& stored) {
  static const Keys all = make_keys(kKeys, "");
  const std::vector<std::uint8_t> present = server_->check(name, all);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if ((present[i] == 1) != stored.contains(all[i]))
      return name + " is wrong about " + all[i] + "; ";
  }
  const engine::StatePtr state = server_->info(name);
  const filter::Filter live = state->filter.without_oldest(state->filter.expired_layers(now_));
  // A merge only estimates the items.
  if (!merges_ && live.items() != count_ones(present)) return name + " miscounts its items; ";
  if (!state->can_remove()) return "";

  // Copies show only when they are removed, so that is done to a copy of the filter.
  SimDisk scratch;
  Server copy(scratch);
  copy.import_file(name, server_->export_file(name));
  const bool is_exact =
      count_ones(copy.remove(name, {stored.begin(), stored.end()})) == stored.size() &&
      copy.info(name)->filter.items() == 0;
  return is_exact ? "" : name + " has other copies; ";
}

void Workload::attempt(State next, const std::function<void()>& request) {
  states_.push_back(std::move(next));
  tolerating_faults([&] {
    request();
    ++acknowledged_;
  });
  states_.resize(acknowledged_ + 1);
  EXPECT_EQ(difference(states_.back()), "");
}

void Workload::tolerating_faults(const std::function<void()>& work) {
  try {
    work();
  } catch (const storage::SyncError&) {
    throw;
  } catch (const storage::IoError& error) {
    EXPECT_TRUE(disk_->fault_has_struck() || error.is_disk_full()) << error.what();
  }
}

void Workload::forget_before(std::size_t state) {
  states_.erase(states_.begin(), states_.begin() + static_cast<std::ptrdiff_t>(state));
  acknowledged_ -= state;
}

}  // namespace bloomgate::test
