#include "service/engine/recovery.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include <boost/unordered/unordered_flat_set.hpp>
#include <fmt/format.h>

#include "service/engine/random.h"
#include "service/engine/replay.h"
#include "service/storage/snapshot_pack.h"

namespace bloomgate::engine {
namespace {

using storage::Change;
using storage::Finding;

// A filter while the log is replayed.
struct Replayed {
  std::string name;
  std::uint64_t complete_through = 0;
  /// The manifest's entry, while its snapshot has yet to be loaded.
  const storage::Manifest::Entry* unloaded = nullptr;
  /// Null before its snapshot is loaded or its creation is replayed, and once it is beyond repair.
  FilterPtr filter;
  Replayer replayer;
  std::string damage;
};

// A snapshot is loaded only when the first record needs it, or at the end. Snapshots are from
// different moments, so all of them together can need more memory than the filters ever had.
class Recovery final : public storage::LogVisitor {
 public:
  Recovery(storage::Manifest manifest, storage::Folder& folder, RecoveryMode mode, Budget& budget,
           std::stop_token stop, std::optional<std::uint64_t> max_receipt_bytes)
      : folder_(&folder),
        snapshots_(folder),
        mode_(mode),
        budget_(&budget),
        stop_(std::move(stop)) {
    result_.manifest = std::move(manifest);
    result_.position = result_.manifest.position;
    // A server's start must not wait for gigabytes that only a retry would read.
    verify_runs(mode == RecoveryMode::kSalvage ||
                (mode == RecoveryMode::kStrict && !max_receipt_bytes));
    if (max_receipt_bytes) {
      result_.receipts = std::make_shared<Receipts>(folder, *max_receipt_bytes);
      result_.receipts->load(result_.manifest);
    }
    std::string().swap(result_.manifest.receipts);
  }

  Recovered run() {
    for (const storage::Manifest::Entry& entry : result_.manifest.filters) {
      filters_[entry.filter_id] = {entry.name, entry.complete_through,
                                   entry.snapshot == 0 ? nullptr : &entry};
    }
    result_.log_end = storage::read_log(*folder_, result_.manifest, *this);
    load_all_snapshots();
    // Lost records can leave two filters with one name. It goes to the sound, then to the newer.
    for (const bool sound : {true, false}) {
      for (auto& [id, replayed] : std::views::reverse(filters_)) {
        if (replayed.damage.empty() == sound) publish(id, replayed);
      }
    }
    return std::move(result_);
  }

  void on_record(const storage::Record& record) override {
    if (stop_.stop_requested()) throw Stopped();
    Change change = Change::decode(record);
    storage::Manifest& manifest = result_.manifest;
    manifest.next_filter_id = std::max(manifest.next_filter_id, record.filter_id + 1);
    result_.position = change.position;
    if (result_.receipts && change.receipt && record.number > manifest.catalog_through) {
      result_.receipts->replay(*change.receipt);
    }
    if (change.deletes_filter) filters_.erase(record.filter_id);
    if (change.replaces) filters_.erase(*change.replaces);
    if (change.secret && record.number > manifest.catalog_through) filters_[record.filter_id];

    const auto found = filters_.find(record.filter_id);
    if (found != filters_.end()) apply(found->second, record, change);
  }

  void on_damage(const Finding& finding, std::optional<std::uint64_t> last_lost) override {
    load_all_snapshots();
    result_.findings.push_back(finding);
    if (!last_lost) return;
    if (*last_lost > result_.manifest.catalog_through && result_.catalog_damage.empty()) {
      result_.catalog_damage = finding.to_string();
    }
    for (Replayed& replayed : std::views::values(filters_)) {
      if (replayed.complete_through < *last_lost) fail(replayed, finding);
    }
  }

 private:
  void apply(Replayed& replayed, const storage::Record& record, Change& change) {
    if (record.number > replayed.complete_through) load_snapshot(replayed);
    // Without a manifest, only the snapshot tells which records it contains.
    if (record.number <= replayed.complete_through) return;
    if (change.description) replayed.name = change.description->name;
    if (change.secret && (replayed.damage.empty() || mode_ == RecoveryMode::kSalvage)) {
      replayed.filter = make_filter(record.filter_id, *change.secret, {});
    }
    if (change.attachment)
      result_.attachments[*change.attachment] = {record.filter_id, record.number};
    const std::optional<storage::SnapshotFile> attachment =
        replayed.filter && change.attachment ? load_attachment(replayed, change) : std::nullopt;
    if (!replayed.filter) return;
    if (attachment && (change.secret || mode_ != RecoveryMode::kOutline)) {
      change.attached = &attachment->snapshot().filter;
    }
    if (mode_ == RecoveryMode::kOutline) change.placements = {};
    const std::uint64_t attached_bytes = attachment ? attachment->snapshot().filter.bytes() : 0;
    if (attachment) result_.attachments[*change.attachment].bytes = attached_bytes;
    replayed.filter->logged_bytes += record.stored_bytes() + attached_bytes;
    replayed.replayer.apply(*replayed.filter, record.number, change, !replayed.damage.empty());
  }

  FilterPtr make_filter(std::uint64_t id, const filter::Secret& secret, FilterState state) {
    return std::make_shared<NamedFilter>(id, secret,
                                         std::make_shared<FilterState>(std::move(state)), *budget_);
  }

  // Salvage drops a corrupt run. A server keeps it, so that retries get an error until it expires.
  void verify_runs(bool reads_contents) {
    std::erase_if(result_.manifest.idempotency_runs, [&](const storage::IdempotencyRunInfo& info) {
      try {
        const storage::IdempotencyRun run(*folder_, info);
        reads_contents ? run.verify_contents() : run.verify_size();
        return false;
      } catch (const storage::CorruptRunError& error) {
        result_.findings.push_back(error.finding);
        result_.findings.back().what +=
            fmt::format("; it has the results of {} idempotent requests", info.record_count);
        return mode_ == RecoveryMode::kSalvage;
      }
    });
  }

  void load_all_snapshots() {
    for (Replayed& replayed : std::views::values(filters_)) load_snapshot(replayed);
  }

  void load_snapshot(Replayed& replayed) {
    if (replayed.unloaded == nullptr) return;
    if (stop_.stop_requested()) throw Stopped();
    const storage::Manifest::Entry& entry = *std::exchange(replayed.unloaded, nullptr);
    const storage::SnapshotId id{entry.filter_id, entry.snapshot};
    const auto open = [&] {
      storage::SnapshotFile file = snapshots_.open(id, entry.extent);
      file.expect(result_.manifest.store_id, id);
      return file;
    };
    const auto file = read(replayed, storage::get_snapshot_file_name(id, entry.extent),
                           entry.extent.offset, open);
    if (!file) return;
    const storage::Snapshot& snapshot = file->snapshot();
    replayed.name = snapshot.description.name;
    replayed.complete_through = std::max(entry.complete_through, snapshot.complete_through);
    replayed.filter =
        make_filter(entry.filter_id, snapshot.secret, {snapshot.description, snapshot.filter, {}});
    replayed.replayer = Replayer(file->image().stamps());
  }

  std::optional<storage::SnapshotFile> load_attachment(Replayed& replayed, const Change& change) {
    const std::string name = storage::attachment_name(change.attachment.value());
    auto file = read(replayed, name, 0, [&] {
      storage::SnapshotFile attachment(*folder_, name);
      if (attachment.snapshot().secret != replayed.filter->secret()) {
        throw filter::ImageDamage(0, "it is another filter's");
      }
      return attachment;
    });
    // Salvage can do without a merge, but an import is all that the filter has.
    if (!file && change.secret) replayed.filter.reset();
    return file;
  }

  // Reads the image that `open` returns, which is at `offset` in the file `name`. Nothing if it is
  // beyond use. Any damage fails the filter.
  std::optional<storage::SnapshotFile> read(Replayed& replayed, const std::string& name,
                                            std::uint64_t offset,
                                            const std::function<storage::SnapshotFile()>& open) {
    const auto report = [&](const filter::ImageDamage& damage, const std::string& cost) {
      result_.findings.push_back(
          {folder_->path_of(name), offset + damage.offset(), damage.what() + cost});
      fail(replayed, result_.findings.back());
    };
    try {
      storage::SnapshotFile file = open();
      budget_->reclaim_memory(file.image().header().bytes());
      if (mode_ == RecoveryMode::kOutline) {
        file.outline_layers();
      } else if (mode_ == RecoveryMode::kStrict) {
        file.read_layers();
      } else {
        file.read_layers([&](const filter::ImageDamage& damage, std::uint64_t items) {
          report(damage, fmt::format("; kept as it was read, with about {} keys", items));
        });
      }
      return file;
    } catch (const filter::ImageDamage& damage) {
      report(damage, "");
      return std::nullopt;
    }
  }

  void fail(Replayed& replayed, const Finding& finding) const {
    if (replayed.damage.empty()) replayed.damage = finding.to_string();
    if (mode_ != RecoveryMode::kSalvage) replayed.filter.reset();
  }

  void publish(std::uint64_t id, const Replayed& replayed) {
    std::string name = replayed.name;
    while (!names_.insert(name).second) name += fmt::format("~{}", id);
    // Not a copy, which would raise the peak memory and leave the heap fragmented.
    FilterPtr filter = replayed.filter;
    if (!filter) {
      const std::string cause =
          replayed.damage.empty() ? "the log lacks its creation" : replayed.damage;
      filter = make_filter(id, filter::Secret(), {.damage = cause});
    } else if (!replayed.damage.empty()) {
      result_.incomplete.push_back(name);
    }
    if (filter->state()->name() != name) {
      const auto renamed = std::make_shared<FilterState>(*filter->state());
      renamed->description.name = name;
      filter->apply({.description = renamed->description}, renamed, {});
    }
    filter->memory().resize(filter->state()->reserved_bytes());
    filter->choose_open_layer();
    result_.filters.push_back(filter);
  }

  storage::Folder* folder_;
  storage::SnapshotOpener snapshots_;
  RecoveryMode mode_;
  Budget* budget_;
  std::stop_token stop_;
  Recovered result_;
  std::map<std::uint64_t, Replayed> filters_;
  boost::unordered_flat_set<std::string> names_;
};

// The manifest is the last file that a new folder gets, so a first start that was cut short may
// have left an empty first segment.
bool holds_data(storage::Folder& folder) {
  return std::ranges::any_of(folder.list(), [&](const std::string& name) {
    const std::optional<std::uint64_t> segment = storage::parse_segment_name(name);
    if (segment != 1U) {
      return segment || storage::parse_snapshot_name(name) || storage::parse_pack_name(name);
    }
    char byte = 0;
    return folder.open(name)->read(storage::kSegmentHeaderBytes, std::span(&byte, 1)) > 0;
  });
}

// Going by such a manifest, every snapshot would be a leftover.
bool is_foreign(const storage::Manifest& manifest, storage::Folder& folder) {
  bool has_others = false;
  for (const std::string& name : folder.list()) {
    const std::optional<std::uint64_t> id = store_id_in(folder, name);
    if (id == manifest.store_id) return false;
    has_others = has_others || id;
  }
  return has_others;
}

}  // namespace

std::optional<std::uint64_t> store_id_in(storage::Folder& folder, const std::string& name) {
  if (storage::parse_segment_name(name)) {
    std::string bytes(storage::kSegmentHeaderBytes, '\0');
    if (const auto file = folder.open(name)) file->read(0, bytes);
    const auto header = storage::decode_segment_header(bytes, folder.path_of(name));
    if (header) return header->store_id;
  } else if (storage::parse_snapshot_name(name) || storage::parse_pack_name(name)) {
    try {
      return storage::SnapshotFile(folder, name).snapshot().store_id;
    } catch (const filter::ImageDamage&) {
      return std::nullopt;
    }
  }
  return std::nullopt;
}

Recovered recover(storage::Folder& folder, RecoveryMode mode, Budget& budget,
                  const std::stop_token& stop, std::optional<std::uint64_t> max_receipt_bytes) {
  const std::string manifest_path = folder.path_of(storage::kManifestName);
  std::optional<storage::Manifest> manifest;
  try {
    manifest = storage::read_manifest(folder);
  } catch (const filter::FormatError& error) {
    throw ManifestDamage({manifest_path, 0, error.what()});
  }
  if (manifest && is_foreign(*manifest, folder)) {
    throw ManifestDamage({manifest_path, 0, "it is another folder's"});
  }
  if (manifest) {
    return recover_from(std::move(*manifest), folder, mode, budget, stop, max_receipt_bytes);
  }
  if (holds_data(folder)) throw ManifestDamage({manifest_path, 0, "it is missing"});
  Recovered empty;
  empty.is_new = true;
  if (max_receipt_bytes) empty.receipts = std::make_shared<Receipts>(folder, *max_receipt_bytes);
  empty.manifest.store_id = secure_random<std::uint64_t>();
  return empty;
}

Recovered recover_from(storage::Manifest manifest, storage::Folder& folder, RecoveryMode mode,
                       Budget& budget, const std::stop_token& stop,
                       std::optional<std::uint64_t> max_receipt_bytes) {
  return Recovery(std::move(manifest), folder, mode, budget, stop, max_receipt_bytes).run();
}

}  // namespace bloomgate::engine
