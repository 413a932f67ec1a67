#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "service/storage/manifest.h"
#include "service/storage/snapshot.h"

// A pack is one file with the snapshots of many small filters (docs/formats/manifest.md). A file
// and a sync for each of 100,000 filters would take a minute.
namespace bloomgate::storage {

/// Writes the snapshots of one checkpoint, each to a pack or to a file of its own. Calls throw
/// IoError.
class SnapshotWriter {
 public:
  /// `filter_count` is the number of filters in the data directory, which decides whether packs
  /// are used. New packs are numbered from `first_pack_number` on.
  SnapshotWriter(Folder& folder, std::size_t filter_count, std::uint64_t first_pack_number);

  /// Returns where the snapshot is, or nothing if `next_piece` cancelled it.
  std::optional<PackExtent> write(const Snapshot& snapshot,
                                  const NextPiece& next_piece = read_next_piece);
  /// Syncs the last pack and returns the sizes of all new packs by number. The directory still has
  /// to be synced.
  std::map<std::uint64_t, std::uint64_t> finish();

 private:
  void flush_pack();

  Folder* folder_;
  bool uses_packs_;
  std::uint64_t pack_number_;
  std::string pack_;
  std::map<std::uint64_t, std::uint64_t> pack_sizes_;
};

/// Opens the snapshots that a manifest refers to, and keeps the last pack open.
class SnapshotOpener {
 public:
  explicit SnapshotOpener(Folder& folder) : folder_(&folder) {}

  /// Throws as the constructor of SnapshotFile does. Offsets in errors count from `extent.offset`.
  SnapshotFile open(SnapshotId id, const PackExtent& extent);

 private:
  Folder* folder_;
  std::uint64_t pack_number_ = 0;
  std::unique_ptr<File> pack_;
  std::string pack_path_;
};

/// The name of the file that contains the snapshot.
std::string get_snapshot_file_name(SnapshotId id, const PackExtent& extent);

struct PackedSnapshot {
  std::uint64_t store_id = 0;
  SnapshotId id;
  PackExtent extent;
};

/// For salvage without a manifest: finds the snapshots in a pack whose headers are intact.
std::vector<PackedSnapshot> scan_pack(Folder& folder, std::uint64_t pack_number);

}  // namespace bloomgate::storage
