#include "service/engine/store.h"

#include <algorithm>
#include <ranges>
#include <shared_mutex>
#include <utility>

#include <spdlog/spdlog.h>

namespace bloomgate::engine {
namespace {

using storage::IoError;
using storage::SyncError;

// A filter above this size is rewritten only once its log records reach a sixteenth of it.
constexpr std::uint64_t kAlwaysWorthwhileBytes = std::uint64_t{4} << 20;
constexpr std::uint64_t kWorthwhileDivisor = 16;

// Larger than the slack in the log's last block, into which small writes fit on a full disk.
constexpr std::size_t kProbeBytes = std::size_t{256} << 10;
const std::string kProbeName = "probe";

// A smaller pack is merged into the next one, so that packs do not accumulate.
constexpr std::uint64_t kMinPackBytes = std::uint64_t{1} << 20;

// Older builds stop at a manifest of a newer version. That keeps them from misreading, or from
// salvaging, whatever this build goes on to write.
void upgrade_manifest(storage::Folder& folder) {
  try {
    storage::write_manifest(folder, storage::read_manifest(folder).value());
  } catch (const IoError& error) {
    // A server on a full disk must still start. Its next round of snapshots upgrades the manifest.
    if (!error.is_disk_full() || dynamic_cast<const SyncError*>(&error) != nullptr) throw;
  }
}

}  // namespace

Store::Store(storage::Folder& folder, const Recovered& recovered, HaltHandler on_halt)
    : folder_(&folder),
      log_(folder, recovered.manifest.store_id, recovered.log_end),
      attachments_(folder, recovered.attachments),
      receipts_(recovered.receipts),
      on_halt_(std::move(on_halt)),
      manifest_(recovered.manifest),
      position_(recovered.position) {
  if (recovered.is_new) storage::write_manifest(folder, manifest_);
  // Next to damage, a leftover may be what salvage needs.
  if (recovered.findings.empty()) {
    storage::remove_leftovers(folder, manifest_);
    attachments_.remove_unknown();
    receipts_->remove_unknown_files();
  }
  if (manifest_.version < storage::kManifestVersion) upgrade_manifest(folder);
  folder.remove(kProbeName);
  for (const auto& entry : manifest_.filters) saved_[entry.filter_id].entry = entry;
}

void Store::log(std::span<const Entry> entries) {
  thread_local std::vector<std::string> fields;
  thread_local std::vector<storage::Record> records;
  fields.resize(std::max(fields.size(), entries.size()));
  records.clear();
  for (const auto [filter, change] : entries) {
    std::string& encoded = fields[records.size()];
    change->encode(encoded);
    records.push_back(
        {0, filter != nullptr ? filter->id() : 0, encoded, filter::bytes_of(change->digests)});
  }
  // Allocated before the write, because nothing may fail after it.
  std::vector<Receipts::PreparedRecord> prepared;
  // Held across the write, so that position() is never behind last_record().
  std::unique_lock positioning(position_mutex_, std::defer_lock);
  const std::optional<storage::Position>& position = entries.back().change->position;
  try {
    for (const auto [filter, change] : entries) {
      if (change->receipt) prepared.push_back(receipts_->prepare(*change->receipt));
    }
    if (position || has_position_) positioning.lock();
    log_.append(records);
    if (positioning) has_position_ = (position_ = position).has_value();
  } catch (const SyncError& error) {
    log_.halt(error);
    on_halt_(error);
    throw;
  } catch (const IoError& error) {
    note_failure(log_trouble_, error);
    throw;
  }
  for (Receipts::PreparedRecord& record : prepared) receipts_->insert(std::move(record));
  for (std::size_t index = 0; const auto [filter, change] : entries) {
    const storage::Record& record = records[index++];
    if (filter == nullptr) continue;
    if (change->attachment) {
      const std::uint64_t bytes = change->attached->bytes();
      attachments_.note_use(*change->attachment, {filter->id(), record.number, bytes});
      filter->logged_bytes += bytes;
    }
    filter->logged_bytes += record.stored_bytes();
  }
}

void Store::log_position(const storage::Position& position) {
  const storage::Change change{.position = position};
  log({{{nullptr, &change}}});
}

std::optional<storage::Position> Store::position() const {
  const std::scoped_lock lock(position_mutex_);
  return position_;
}

void Store::sync() {
  halting_on_failed_sync([this] { log_.sync(); });
}

void Store::sync_mark() {
  halting_on_failed_sync([this] { log_.sync_mark(); });
}

void Store::probe() {
  if (const std::scoped_lock lock(status_mutex_); log_trouble_.empty()) return;
  try {
    folder_->create(kProbeName)->write(0, std::string(kProbeBytes, 'x'));
    const std::scoped_lock lock(status_mutex_);
    log_trouble_.clear();
  } catch (const IoError& error) {
    note_failure(log_trouble_, error);
  }
  folder_->remove(kProbeName);
}

std::size_t Store::snapshot(const std::function<Listing()>& list_filters, SnapshotScope scope,
                            const std::stop_token& stop) {
  const std::scoped_lock round_lock(round_mutex_);
  const auto start = std::chrono::steady_clock::now();
  std::size_t written = 0;
  try {
    halting_on_failed_sync([&] {
      log_.roll();
      written = run_round(list_filters(), scope, stop);
    });
  } catch (const SyncError&) {
    // Either manifest may be the one on disk, so no file can be spared.
    throw;
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& error) {
    note_failure(snapshot_trouble_, error);
    {
      const std::scoped_lock lock(status_mutex_);
      ++status_.failed_rounds;
    }
    storage::remove_leftovers(*folder_, manifest_);
    throw;
  }
  const std::scoped_lock lock(status_mutex_);
  snapshot_trouble_.clear();
  status_.snapshots += written;
  status_.last_round = std::chrono::steady_clock::now();
  status_.last_round_duration = status_.last_round - start;
  return written;
}

std::size_t Store::run_round(const Listing& listing, SnapshotScope scope,
                             const std::stop_token& stop) {
  const auto& packs = manifest_.pack_sizes;
  storage::SnapshotWriter writer(*folder_, listing.filters.size(),
                                 packs.empty() ? 1 : packs.rbegin()->first + 1);
  SavedFilters next;
  std::size_t written = 0;
  for (const std::weak_ptr<NamedFilter>& listed : listing.filters) {
    const FilterPtr filter = listed.lock();
    if (!filter) continue;
    // A filter that the last round did not see was created after that round's last record.
    Saved saved{.entry = {filter->id(), 0, manifest_.catalog_through, {}}};
    if (const auto found = saved_.find(filter->id()); found != saved_.end()) saved = found->second;
    if (save(*filter, saved, scope, writer, stop)) ++written;
    if (stop.stop_requested()) throw Stopped();
    if (!saved.entry.name.empty()) next.emplace(filter->id(), std::move(saved));
  }
  if (written == 0 && listing.last_record == manifest_.catalog_through &&
      !receipts_->needs_checkpoint()) {
    return 0;
  }
  rewrite_sparse_packs(listing, next, writer, stop);
  publish(listing, std::move(next), writer.finish());
  return written;
}

void Store::rewrite_sparse_packs(const Listing& listing, SavedFilters& saved,
                                 storage::SnapshotWriter& writer, const std::stop_token& stop) {
  const std::set<std::uint64_t> packs = pick_packs_to_rewrite(saved);
  if (packs.empty()) return;
  for (const std::weak_ptr<NamedFilter>& listed : listing.filters) {
    const FilterPtr filter = listed.lock();
    const auto found = filter ? saved.find(filter->id()) : saved.end();
    if (found == saved.end() || !packs.contains(found->second.entry.extent.pack_number)) continue;
    save(*filter, found->second, SnapshotScope::kAll, writer, stop);
    if (stop.stop_requested()) throw Stopped();
    if (found->second.entry.name.empty()) saved.erase(found);
  }
}

// The old packs that are small, or of which more than a quarter has been superseded.
std::set<std::uint64_t> Store::pick_packs_to_rewrite(const SavedFilters& saved) const {
  std::map<std::uint64_t, std::uint64_t> live_bytes;
  for (const Saved& filter : std::views::values(saved)) {
    live_bytes[filter.entry.extent.pack_number] += filter.entry.extent.size;
  }
  const auto& packs = manifest_.pack_sizes;
  const bool has_new_pack = !packs.empty() && live_bytes.contains(packs.rbegin()->first + 1);
  std::set<std::uint64_t> numbers;
  for (const auto& [number, size] : packs) {
    if (4 * live_bytes[number] < 3 * size || (has_new_pack && size < kMinPackBytes)) {
      numbers.insert(number);
    }
  }
  return numbers;
}

// Brings `saved` up to date, and returns whether that took a snapshot. A filter that has been
// deleted is left without a name.
bool Store::save(NamedFilter& filter, Saved& saved, SnapshotScope scope,
                 storage::SnapshotWriter& writer, const std::stop_token& stop) {
  // With the gate shut for this instant, every record of the filter so far has been applied.
  std::unique_lock gate(filter.gate);
  const StatePtr state = filter.state();
  const Saved now{.entry = {filter.id(), saved.entry.snapshot + 1, log_.last_record(),
                            filter.is_deleted() ? "" : state->name()},
                  .logged_bytes = filter.logged_bytes,
                  .drops = filter.drops};
  gate.unlock();

  saved.entry.name = now.entry.name;
  // A damaged filter keeps its snapshot and its stretch of the log, for salvage.
  if (now.entry.name.empty() || !state->damage.empty()) return false;
  const std::uint64_t unsaved_bytes = now.logged_bytes - saved.logged_bytes;
  if (unsaved_bytes == 0 && scope != SnapshotScope::kAll) {
    saved.entry.complete_through = now.entry.complete_through;
    return false;
  }
  // After a clear, the old snapshot could be too large to load within the memory budget.
  const bool worthwhile = state->filter.bytes() <= kAlwaysWorthwhileBytes ||
                          unsaved_bytes >= state->filter.bytes() / kWorthwhileDivisor ||
                          now.drops != saved.drops;
  if (scope == SnapshotScope::kWorthwhile && !worthwhile) return false;

  const storage::Snapshot snapshot{manifest_.store_id,
                                   {filter.id(), now.entry.snapshot},
                                   now.entry.complete_through,
                                   state->description,
                                   filter.secret(),
                                   state->filter};
  const auto next_piece = [&](filter::ImageWriter& image) -> std::optional<std::string_view> {
    // Edits that must not be replayed twice pause for one shard, so that its stamp is exact.
    std::shared_lock pause(filter.gate, std::defer_lock);
    if (state->can_remove()) pause.lock();
    if (stop.stop_requested() || filter.drops != now.drops) return std::nullopt;
    return image.next(pause ? log_.last_record() : 0);
  };
  const std::optional<storage::PackExtent> extent = writer.write(snapshot, next_piece);
  if (!extent) return false;
  saved = now;
  saved.entry.extent = *extent;
  return true;
}

void Store::publish(const Listing& listing, SavedFilters saved,
                    std::map<std::uint64_t, std::uint64_t> new_pack_sizes) {
  storage::Manifest manifest;
  manifest.store_id = manifest_.store_id;
  manifest.next_filter_id = listing.next_filter_id;
  manifest.catalog_through = listing.last_record;
  std::uint64_t unneeded_through = listing.last_record;
  manifest.pack_sizes = std::move(new_pack_sizes);
  for (const Saved& filter : std::views::values(saved)) {
    manifest.filters.push_back(filter.entry);
    const auto old_pack = manifest_.pack_sizes.find(filter.entry.extent.pack_number);
    if (old_pack != manifest_.pack_sizes.end()) manifest.pack_sizes.insert(*old_pack);
    unneeded_through = std::min(unneeded_through, filter.entry.complete_through);
  }
  // Recovery indexes them by ID, which is fastest in this order.
  std::ranges::sort(manifest.filters, {}, &storage::Manifest::Entry::filter_id);
  manifest.log_start = log_.start_keeping(unneeded_through + 1);
  receipts_->begin_checkpoint(manifest);
  manifest.position = listing.position;
  // Those and the snapshots hold parts of records that came during the round.
  manifest.synced_through = log_.sync();
  folder_->sync();
  storage::write_manifest(*folder_, manifest);

  manifest.receipts.clear();
  manifest_ = std::move(manifest);
  manifest_.receipts.shrink_to_fit();
  saved_ = std::move(saved);
  log_.forget_before(manifest_.log_start);
  attachments_.release([this](const AttachmentUse& use) {
    const auto found = saved_.find(use.filter_id);
    return use.record > (found == saved_.end() ? manifest_.catalog_through
                                               : found->second.entry.complete_through);
  });
  storage::remove_leftovers(*folder_, manifest_);
  attachments_.remove_unused();
  receipts_->finish_checkpoint(manifest_);
}

// Each kind of file may refer to the kinds behind it, so those are listed and read later.
void Store::copy_files(const std::function<void(const std::string&, storage::File&)>& take) {
  const std::scoped_lock no_round(round_mutex_);
  const auto take_all = [&](auto is_wanted) {
    std::vector<std::string> names = folder_->list();
    std::ranges::sort(names);
    for (const std::string& name : names) {
      if (const auto file = is_wanted(name) ? folder_->open(name) : nullptr) take(name, *file);
    }
  };
  take_all([](const auto& name) {
    return name == storage::kSyncMarkName || name == storage::kManifestName;
  });
  take_all(storage::parse_segment_name);
  take_all(storage::parse_attachment_name);
  take_all(storage::parse_snapshot_name);
  take_all(storage::parse_pack_name);
  for (const storage::IdempotencyRunInfo& info : manifest_.idempotency_runs) {
    // Unlike snapshots, runs are not rewritten for a copy, and corruption must not spread.
    storage::IdempotencyRun(*folder_, info).verify_contents();
    const std::string name = storage::make_run_name(info.number);
    if (const auto file = folder_->open(name)) take(name, *file);
  }
}

void Store::note_failure(std::string& trouble, const std::exception& error) {
  const std::scoped_lock lock(status_mutex_);
  if (trouble.empty()) spdlog::error("{}", error.what());
  trouble = error.what();
}

void Store::halting_on_failed_sync(const std::function<void()>& work) {
  try {
    work();
  } catch (const SyncError& error) {
    log_.halt(error);
    on_halt_(error);
    throw;
  }
}

StoreStatus Store::status() const {
  const std::uint64_t log_bytes = log_.bytes() + attachments_.bytes();
  const std::scoped_lock lock(status_mutex_);
  StoreStatus status = status_;
  status.log_bytes = log_bytes;
  status.last_round_failed = !snapshot_trouble_.empty();
  status.trouble = log_trouble_.empty() ? snapshot_trouble_ : log_trouble_;
  return status;
}

}  // namespace bloomgate::engine
