#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "filter/layer_shape.h"
#include "service/storage/folder.h"
#include "service/storage/position.h"

namespace bloomgate::storage {

/// Where a stretch of the log begins.
struct LogStart {
  std::uint64_t segment = 1;
  std::uint64_t record = 1;
};

/// Where in a pack a snapshot is. All zero for a snapshot that has a file of its own.
struct PackExtent {
  std::uint64_t pack_number = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Describes a file of idempotency records, which has no header and cannot be read without this.
struct IdempotencyRunInfo {
  static constexpr std::uint64_t kIndexBlockBytes = 128;

  /// Random. It names the file and seeds its checksums.
  std::uint64_t number = 0;
  std::uint64_t record_count = 0;
  std::uint64_t bucket_count = 0;
  std::uint64_t file_bytes = 0;
  /// The range of the records' `made_at`.
  filter::Time min_time = filter::Time::max();
  filter::Time max_time = filter::Time::min();
  /// The highest `sequence` of any record.
  std::uint64_t max_sequence = 0;

  [[nodiscard]] std::uint64_t get_index_bytes() const { return bucket_count * kIndexBlockBytes; }
};

/// The version that write_manifest() writes. It is the version of the data directory as a whole.
inline constexpr std::uint32_t kManifestVersion = 2;

/// The root of a data folder: which snapshots and which part of the log make up the filters
/// (docs/formats/manifest.md). A file that it does not lead to is left over.
struct Manifest {
  struct Entry {
    std::uint64_t filter_id = 0;
    /// Zero if the filter has no snapshot yet, and comes from the log alone.
    std::uint64_t snapshot = 0;
    /// The snapshot holds every record of this filter up to this number.
    std::uint64_t complete_through = 0;
    /// So that a filter whose snapshot is lost can still refuse by name.
    std::string name;
    PackExtent extent;
  };

  /// The version that it was read in.
  std::uint32_t version = kManifestVersion;
  /// Random; ties every file to this folder.
  std::uint64_t store_id = 0;
  std::uint64_t next_filter_id = 1;
  /// `filters` is every filter that existed after this record.
  std::uint64_t catalog_through = 0;
  /// The log was synced at least this far.
  std::uint64_t synced_through = 0;
  LogStart log_start;
  std::vector<Entry> filters;
  /// The size in bytes of each pack that `filters` refers to, by number.
  std::map<std::uint64_t, std::uint64_t> pack_sizes;
  /// The idempotency records of the log up to `catalog_through`, and perhaps later ones: the
  /// newest encoded in `receipts`, the others in runs, of which the newest comes first.
  std::string receipts;
  std::vector<IdempotencyRunInfo> idempotency_runs;
  /// That of the record `catalog_through`, if it came from a cluster.
  std::optional<Position> position;
};

/// Nothing if there is no manifest. Throws filter::FormatError if it is damaged.
std::optional<Manifest> read_manifest(Folder& folder);
void write_manifest(Folder& folder, const Manifest& manifest);

/// Removes the snapshots, packs and log segments that `manifest`, which is on disk, has no use for.
void remove_leftovers(Folder& folder, const Manifest& manifest);

}  // namespace bloomgate::storage
