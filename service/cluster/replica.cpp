#include "service/cluster/replica.h"

#include <algorithm>
#include <thread>

#include "service/cluster/shared_snapshots.h"
#include "service/engine/random.h"

namespace bloomgate::cluster {
namespace {

using namespace std::chrono_literals;

constexpr auto kUpkeepPeriod = 500ms;
// As on a single server: the log may grow as large as the filters, and at least this large.
constexpr std::uint64_t kMinLongLogBytes = std::uint64_t{256} << 20;
constexpr std::uint64_t kWorthwhileDivisor = 16;
// Nodes that start together can refuse each other's declarations and seeds, but only once.
constexpr int kMostRefusedStarts = 3;
// The log keeps this much, so that a node which has missed a moment needs no snapshot.
constexpr std::chrono::milliseconds kKeptTime = 30s;
const std::string kAheadMarkName = "ahead-of-log";

// From 1 to 1.5. The first node to find a snapshot due raises the floor, and the others start over.
double random_stagger() { return 1 + engine::secure_random<std::uint8_t>() / 512.0; }

}  // namespace

Replica::Replica(const Surroundings& surroundings, const std::string& name, engine::Engine& engine)
    : name_(name),
      snapshot_interval_(surroundings.config.snapshot_interval),
      engine_(&engine),
      folder_(storage::open_folder(surroundings.config.data_dir / "cluster" / name,
                                   storage::OpenMode::kReadWrite)),
      trouble_(name),
      stream_(surroundings.nats, surroundings.config.cluster, name, Stream::Use::kLog),
      snapshots_(surroundings.nats, surroundings.config.cluster, name, Stream::Use::kSnapshots),
      sequencer_(stream_, trouble_),
      log_(engine.applier(), sequencer_, stream_),
      stagger_(random_stagger()) {}

void Replica::start(std::function<void()> on_ready) {
  on_ready_ = std::move(on_ready);
  upkeep_ = std::make_unique<engine::Periodic>("replica", kUpkeepPeriod,
                                               [this](const auto& stop) { tend(stop); });
}

void Replica::stop() {
  sequencer_.refuse_all();
  upkeep_.reset();
  sequencer_.stop();
}

engine::Cluster::Progress Replica::progress() const {
  const Barriers& barriers = sequencer_.barriers();
  const bool is_in_step = engine_->is_ready() && barriers.is_in_step() && !is_lost();
  const storage::Position position = sequencer_.position();
  return {name_, position.sequence, barriers.lag(),
          is_in_step ? std::nullopt : std::optional(trouble_.refusal()),
          failed_floor_ > 0 && failed_floor_ >= position.floor};
}

void Replica::rethrow_failure() const {
  if (has_failed_) std::rethrow_exception(failure_);
}

void Replica::tend(const std::stop_token& stop) {
  if (has_failed_ || is_lost()) return;
  try {
    if (!has_joined_) join(stop);
    if (!engine_->is_ready()) become_ready(stop);
    if (!barriers().is_in_step()) {
      safe_floors_.clear();
      return diagnose();
    }
  } catch (const config::SettingError&) {
    failure_ = std::current_exception();
    has_failed_ = true;
  } catch (const std::exception& error) {
    if (!stop.stop_requested()) trouble_.note(error.what());
  }
  if (engine_->is_ready() && barriers().is_in_step()) snapshot_if_due(stop);
}

std::optional<storage::Position> Replica::stored_position() {
  engine::Budget uncounted(UINT64_MAX);
  try {
    const engine::Recovered outline = recover(*folder_, engine::RecoveryMode::kOutline, uncounted);
    if (folder_->open(kMisledMarkName)) {
      is_damaged_ = true;
      return std::nullopt;
    }
    is_damaged_ = is_damaged_ || !outline.findings.empty();
    if (outline.position || outline.filters.empty() || is_damaged_) return outline.position;
  } catch (const engine::ManifestDamage&) {
    is_damaged_ = true;
    return std::nullopt;
  }
  throw config::SettingError(folder_->path_of("") +
                             " has been changed by a single server; move it away, and this node "
                             "fetches the cluster's filters anew");
}

// Only a node without a past may take missing streams for a new cluster.
Stream::Span Replica::find_streams(bool is_known) const {
  const std::optional<Stream::Span> span = stream_.span();
  const bool has_snapshots = snapshots_.span().has_value();
  // The log is made first, so look again: another node may just have made both.
  if (!span && (is_known || (has_snapshots && !stream_.span()))) {
    throw unavailable(fmt::format(
        "the stream {} is missing; check --nats and --nats-name, or restore it", stream_.name()));
  }
  if (!span) stream_.create();
  if (!has_snapshots) snapshots_.create();
  return span.value_or(Stream::Span());
}

// False if the log has been trimmed past it. A log that went backwards will be trimmed past it too
// one day, so a mark keeps this folder, which may hold the only copy of some keys, from being
// replaced then.
bool Replica::goes_on_from(const storage::Position& stored, Stream::Span span) {
  if (stored.sequence < span.first) {
    if (folder_->open(kAheadMarkName)) throw went_backwards(stream_, stored.sequence);
    return false;
  }
  // A server that is behind may have told the span, but only a quorum gives out a new number.
  bool is_same =
      stored.sequence <= span.last || stored.sequence < stream_.append(Message().encode());
  if (is_same) {
    stream_.read({stored.sequence, stored.sequence},
                 [&](std::uint64_t /*sequence*/, std::string_view data) {
                   is_same = Message::decode(data).id == stored.message_id;
                   return true;
                 });
  }
  if (!is_same) {
    if (!folder_->open(kAheadMarkName)) folder_->replace(kAheadMarkName, "");
    throw went_backwards(stream_, stored.sequence);
  }
  folder_->remove(kAheadMarkName);
  return true;
}

void Replica::join(const std::stop_token& stop) {
  if (!stored_) stored_ = stored_position();
  const std::optional<storage::Position> stored = *stored_;
  stream_.nats().connect();
  const Stream::Span span = find_streams(stored.has_value());
  const bool log_goes_on = stored && goes_on_from(*stored, span);
  if (span.first > 1 && (is_damaged_ || !log_goes_on)) {
    install_snapshot(*folder_, snapshots_, span.first,
                     stored ? std::optional(stored->cluster_id) : std::nullopt, stop);
    spdlog::info("log {}: joining from a snapshot", name_);
  } else if (is_damaged_) {
    remove_data(*folder_);
  }
  folder_->remove(kMisledMarkName);
  stored_.reset();
  is_damaged_ = false;
  try {
    engine_->recover_from(*folder_, stop);
  } catch (const engine::ManifestDamage&) {
    is_damaged_ = true;
    throw;
  }
  has_joined_ = true;
  sequencer_.start(log_, engine_->store().position().value_or(storage::Position()));
}

void Replica::become_ready(const std::stop_token& stop) {
  const Clock::time_point deadline = Clock::now() + kUpkeepPeriod;
  while (!barriers().is_in_step()) {
    if (Clock::now() > deadline) return;
    std::this_thread::sleep_for(5ms);
  }
  try {
    engine_->become_ready(stop);
  } catch (const Error& error) {
    const bool may_pass = error.code() == Code::kUnavailable || error.code() == Code::kUnconfirmed;
    if (may_pass || stop.stop_requested() || ++refused_starts_ < kMostRefusedStarts) throw;
    throw config::SettingError(std::string("a declared filter cannot be set up: ") + error.what());
  }
  on_ready_();
}

// Barriers ask for no reply, so they do not learn why they go unstored. This throws the reason.
void Replica::diagnose() {
  try {
    std::ignore = stream_.append(Message().encode());
  } catch (const Error&) {
    std::ignore = find_streams(true);
    throw;
  }
}

std::size_t Replica::snapshot(const std::stop_token& stop) {
  const std::scoped_lock one_at_a_time(snapshot_mutex_);
  engine_->require_ready();
  return share_snapshot(*engine_, sequencer_, stream_, snapshots_, sequencer_.safe_floor(), stop);
}

// Scans the catalog only after a change of shape.
std::uint64_t Replica::get_filter_bytes() {
  const std::uint64_t version = engine_->version();
  if (filter_bytes_version_ == version) return filter_bytes_;
  filter_bytes_ = 0;
  for (const engine::FilterPtr& filter : engine_->list()) filter_bytes_ += filter->pin()->bytes();
  filter_bytes_version_ = version;
  return filter_bytes_;
}

void Replica::snapshot_if_due(const std::stop_token& stop) {
  safe_floors_.push_back(sequencer_.safe_floor());
  if (std::ssize(safe_floors_) <= std::min(kKeptTime, snapshot_interval_) / kUpkeepPeriod) return;
  const std::uint64_t floor = safe_floors_.front();
  safe_floors_.pop_front();
  if (const std::uint64_t now = sequencer_.position().floor;
      std::exchange(known_floor_, now) != now) {
    floor_rose_ = Clock::now();
    stagger_ = random_stagger();
  }
  const std::uint64_t log_bytes = sequencer_.untrimmed_bytes();
  const bool interval_is_over = Clock::now() - floor_rose_ > snapshot_interval_ * stagger_;
  if (floor <= known_floor_ || (!interval_is_over && log_bytes < kMinLongLogBytes)) return;
  const std::uint64_t snapshot_bytes =
      get_filter_bytes() + engine_->store().receipts().get_disk_bytes();
  const std::uint64_t due_bytes = interval_is_over ? snapshot_bytes / kWorthwhileDivisor
                                                   : std::max(kMinLongLogBytes, snapshot_bytes);
  if (static_cast<double>(log_bytes) < static_cast<double>(due_bytes) * stagger_) return;

  const std::unique_lock one_at_a_time(snapshot_mutex_, std::try_to_lock);
  try {
    if (one_at_a_time) share_snapshot(*engine_, sequencer_, stream_, snapshots_, floor, stop);
  } catch (const std::exception& error) {
    if (stop.stop_requested()) return;
    spdlog::warn("log {}: no snapshot was shared: {}", name_, error.what());
    failed_floor_ = floor;
  }
}

}  // namespace bloomgate::cluster
