#include "service/engine/housekeeper.h"

#include <algorithm>
#include <utility>

namespace bloomgate::engine {
namespace {

using namespace std::chrono_literals;

// Half the promised second, which leaves the other half for the sync itself.
constexpr auto kSyncPeriod = 500ms;
constexpr auto kSnapshotPollPeriod = 250ms;
constexpr auto kPauseAfterFailure = 2s;
constexpr std::chrono::milliseconds kUpkeepPeriod = 1s;
// Bounds how long a mass expiry delays the other jobs and a stop.
constexpr std::size_t kMaxFiltersPerExpiryRun = 256;
// Deadlines that follow each other more closely share one wake-up.
constexpr std::chrono::milliseconds kMinExpiryDelay = 20ms;

// The log may grow as large as the filters, and at least this large. That bounds both the time to
// replay it and the bytes of snapshot written for each byte logged.
constexpr std::uint64_t kMinLongLogBytes = std::uint64_t{256} << 20;

}  // namespace

Housekeeper::Housekeeper(Engine& engine, std::chrono::milliseconds snapshot_interval)
    : engine_(&engine),
      snapshot_interval_(snapshot_interval),
      next_snapshot_(Clock::now() + snapshot_interval),
      syncer_("sync", kSyncPeriod, [this](const auto& /*stop*/) { sync(); }),
      snapshotter_("snapshot", std::min(snapshot_interval, kSnapshotPollPeriod),
                   [this](const auto& stop) { snapshot_if_due(stop); }),
      compactor_("compaction", kUpkeepPeriod, [this](const auto& stop) { compact_receipts(stop); }),
      tender_("upkeep", make_upkeep_jobs()) {}

std::vector<Periodic::Job> Housekeeper::make_upkeep_jobs() {
  const auto make_job = [this](const char* name, std::function<void()> work) {
    return Periodic::Job{name, kUpkeepPeriod, [this, run = std::move(work)](const auto& /*stop*/) {
                           if (engine_->is_ready()) run();
                         }};
  };
  return {
      {"synchronize clock", kUpkeepPeriod, [](const auto&) { get_process_clock().synchronize(); }},
      make_job("write sync mark", [this] { engine_->store().sync_mark(); }),
      make_job("remove attachments", [this] { engine_->store().attachments().remove_unused(); }),
      make_job("probe disk", [this] { engine_->store().probe(); }),
      make_job("expire receipts", [this] { engine_->store().receipts().expire(engine_->now()); }),
      make_job("expire filters", [this] { expire_filters(); })};
}

void Housekeeper::expire_filters() {
  try {
    const storage::Time next = engine_->expire_due_filters(kMaxFiltersPerExpiryRun);
    const std::chrono::milliseconds delay = next - engine_->now();
    // No time to live is under kUpkeepPeriod, so each is seen here before it is over.
    tender_.run_again_in(delay <= 0ms ? 0ms : std::clamp(delay, kMinExpiryDelay, kUpkeepPeriod));
  } catch (const storage::IoError&) {
    // The store logs the failures that its status shows.
    if (engine_->store().status().trouble.empty()) throw;
  }
}

void Housekeeper::compact_receipts(const std::stop_token& stop) {
  if (!engine_->is_ready()) return;
  Store& store = engine_->store();
  store.halting_on_failed_sync([&] { store.receipts().compact(stop); });
}

void Housekeeper::after_sync(std::function<void()> done) {
  {
    const std::scoped_lock lock(waiters_mutex_);
    waiters_.push_back(std::move(done));
  }
  syncer_.wake();
}

void Housekeeper::sync() {
  if (!engine_->is_ready()) return;
  std::vector<std::function<void()>> waiters;
  {
    const std::scoped_lock lock(waiters_mutex_);
    waiters.swap(waiters_);
  }
  engine_->store().sync();
  for (const auto& done : waiters) done();
}

void Housekeeper::snapshot_if_due(const std::stop_token& stop) {
  const Clock::time_point now = Clock::now();
  if (!engine_->is_ready() || now < no_snapshot_before_) return;
  const StoreStatus status = engine_->store().status();
  const std::uint64_t log_bytes = status.log_bytes;
  log_bytes_after_snapshot_ = std::min(log_bytes_after_snapshot_, log_bytes);
  const std::uint64_t long_log = std::max(kMinLongLogBytes, engine_->memory().used());
  // A damaged filter holds the log back; then only new growth is a reason to try again.
  const bool log_is_long =
      log_bytes > long_log && log_bytes > log_bytes_after_snapshot_ + long_log / 4;
  if (!log_is_long && !status.last_round_failed && now < next_snapshot_) return;
  try {
    engine_->snapshot(
        log_bytes > long_log ? SnapshotScope::kAllChanged : SnapshotScope::kWorthwhile, stop);
  } catch (const std::exception&) {
    no_snapshot_before_ = Clock::now() + kPauseAfterFailure;
    // The store has logged it.
    if (engine_->store().status().last_round_failed) return;
    throw;
  }
  next_snapshot_ = Clock::now() + snapshot_interval_;
  log_bytes_after_snapshot_ = engine_->store().status().log_bytes;
}

}  // namespace bloomgate::engine
