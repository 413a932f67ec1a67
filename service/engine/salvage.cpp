#include "service/engine/salvage.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "service/engine/recovery.h"
#include "service/storage/log_writer.h"
#include "service/storage/snapshot_pack.h"

namespace bloomgate::engine {
namespace {

using storage::Folder;
using storage::Manifest;

void describe(const Recovered& recovered, const char* word_for_damaged, Report& report) {
  if (recovered.is_new) throw std::runtime_error("the folder holds no bloomgate data");
  for (const storage::Finding& finding : recovered.findings) {
    report.lines.push_back(finding.to_string());
  }
  report.found_damage = !report.lines.empty();
  if (!recovered.catalog_damage.empty()) {
    report.lines.emplace_back("filters created, renamed or deleted in lost records are not known");
  }
  const std::set<std::string> incomplete(recovered.incomplete.begin(), recovered.incomplete.end());
  for (const FilterPtr& filter : recovered.filters) {
    const FilterState& state = *filter->state();
    std::string verdict = fmt::format("{} items", state.filter.items());
    if (!state.damage.empty()) verdict = word_for_damaged;
    if (incomplete.contains(state.name())) {
      verdict += " kept, but keys may have been lost";
    }
    report.lines.push_back(fmt::format("filter {}: {}", config::quote(state.name()), verdict));
  }
}

struct LogSurvey final : storage::LogVisitor {
  explicit LogSurvey(Folder& surveyed) : folder(&surveyed) {}

  void on_record(const storage::Record& record) override {
    if (!first_record) first_record = record.number;
    const storage::Change change = storage::Change::decode(record);
    if (change.secret) whole_filters.insert(record.filter_id);
    // An attachment goes with the next snapshot, even if its record stays.
    if (change.attachment && !folder->open(storage::attachment_name(*change.attachment))) {
      whole_filters.erase(record.filter_id);
    }
  }
  void on_damage(const storage::Finding& /*finding*/,
                 std::optional<std::uint64_t> last_lost) override {
    if (last_lost) whole_filters.clear();
  }

  Folder* folder;
  std::optional<std::uint64_t> first_record;
  /// Those of which the log has every record, from their creation on.
  std::set<std::uint64_t> whole_filters;
};

// The snapshot that the manifest most likely referred to, by filter ID.
std::map<std::uint64_t, Manifest::Entry> guess_snapshots(Folder& folder) {
  std::map<std::uint64_t, Manifest::Entry> entries;
  const std::vector<std::string> names = folder.list();
  // Of a filter's own files the oldest, since a newer one may be from a round that did not finish.
  for (const std::string& name : names) {
    const auto id = storage::parse_snapshot_name(name);
    if (!id) continue;
    Manifest::Entry& entry = entries[id->filter_id];
    if (entry.snapshot == 0 || id->number < entry.snapshot) entry = {id->filter_id, id->number};
  }
  // In packs the newest, since they keep snapshots that have been superseded.
  for (const std::string& name : names) {
    const auto pack_number = storage::parse_pack_name(name);
    if (!pack_number) continue;
    for (const storage::PackedSnapshot& packed : storage::scan_pack(folder, *pack_number)) {
      Manifest::Entry& entry = entries[packed.id.filter_id];
      if (packed.id.number <= entry.snapshot) continue;
      entry = {packed.id.filter_id, packed.id.number, 0, {}, packed.extent};
    }
  }
  return entries;
}

// What the manifest most likely said, from the other files.
Manifest guess_manifest(Folder& folder) {
  Manifest manifest;
  std::map<std::uint64_t, std::size_t> votes;
  std::optional<std::uint64_t> first_segment;
  for (const std::string& name : folder.list()) {
    if (const auto id = store_id_in(folder, name); id && ++votes[*id] > votes[manifest.store_id]) {
      manifest.store_id = *id;
    }
    if (const auto index = storage::parse_segment_name(name)) {
      first_segment = std::min(*index, first_segment.value_or(*index));
    }
  }
  manifest.log_start.segment = first_segment.value_or(1);
  LogSurvey log(folder);
  const std::uint64_t last = storage::read_log(folder, manifest, log).last_record;
  manifest.log_start.record = log.first_record.value_or(last + 1);
  for (auto& [id, entry] : guess_snapshots(folder)) {
    manifest.next_filter_id = id + 1;
    // Such a filter needs no snapshot, and its only one may be unfinished.
    if (log.whole_filters.contains(id)) continue;
    entry.name = fmt::format("#{}", id);
    manifest.filters.push_back(entry);
  }
  return manifest;
}

// Snapshots of everything and an empty log. Until the manifest is replaced, no old file changes.
Manifest rewrite(Folder& folder, const Recovered& recovered) {
  storage::LogEnd end = recovered.log_end;
  end.is_damaged = true;
  storage::LogWriter log(folder, recovered.manifest.store_id, end);

  // Higher than any in use, for the snapshots and for the first pack.
  std::uint64_t number = 1;
  for (const std::string& name : folder.list()) {
    const auto id = storage::parse_snapshot_name(name);
    number = std::max(number, (id ? id->number : storage::parse_pack_name(name).value_or(0)) + 1);
  }
  for (const Manifest::Entry& entry : recovered.manifest.filters) {
    number = std::max(number, entry.snapshot + 1);
  }
  storage::SnapshotWriter writer(folder, recovered.filters.size(), number);
  Manifest manifest = recovered.manifest;
  manifest.catalog_through = manifest.synced_through = end.last_record;
  manifest.log_start = log.start_keeping(end.last_record + 1);
  recovered.receipts->begin_checkpoint(manifest);
  manifest.filters.clear();
  for (const FilterPtr& filter : recovered.filters) {
    const FilterState& state = *filter->state();
    if (!state.damage.empty()) continue;
    const storage::SnapshotId id{filter->id(), number};
    const auto extent = writer.write({manifest.store_id, id, end.last_record, state.description,
                                      filter->secret(), state.filter});
    manifest.filters.push_back({filter->id(), number, end.last_record, state.name(), *extent});
  }
  manifest.pack_sizes = writer.finish();
  folder.sync();
  storage::write_manifest(folder, manifest);
  return manifest;
}

void set_damaged_files_aside(Folder& folder, const Recovered& recovered) {
  for (const std::string& name : folder.list()) {
    const bool is_damaged =
        std::ranges::count(recovered.findings, folder.path_of(name), &storage::Finding::file) > 0;
    if (is_damaged && name != storage::kSyncMarkName) folder.rename(name, name + ".damaged");
  }
}

}  // namespace

Report verify(Folder& folder) {
  Budget unlimited(UINT64_MAX);
  Report report;
  try {
    describe(recover(folder, RecoveryMode::kStrict, unlimited), "damaged", report);
  } catch (const ManifestDamage& damage) {
    report = {.found_damage = true, .lines = {damage.what()}};
  }
  return report;
}

Report salvage(Folder& folder) {
  Budget unlimited(UINT64_MAX);
  Report report;
  Recovered recovered;
  try {
    recovered = recover(folder, RecoveryMode::kSalvage, unlimited, {}, Receipts::kUnlimitedBytes);
  } catch (const ManifestDamage& damage) {
    report.lines = {damage.what(), "without it, a filter whose snapshot is missing goes unnoticed"};
    recovered = recover_from(guess_manifest(folder), folder, RecoveryMode::kSalvage, unlimited, {},
                             Receipts::kUnlimitedBytes);
  }
  describe(recovered, "lost", report);
  if (report.found_damage) {
    const Manifest manifest = rewrite(folder, recovered);
    set_damaged_files_aside(folder, recovered);
    storage::remove_leftovers(folder, manifest);
  }
  // Also if all looks sound: that may be the unsynced work of an interrupted run.
  folder.sync();
  return report;
}

}  // namespace bloomgate::engine
