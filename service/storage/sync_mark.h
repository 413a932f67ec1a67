#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "service/storage/folder.h"

namespace bloomgate::storage {

/// How far the log is known to be synced. The log cannot say so itself: one that was cut on a
/// record boundary looks whole. Trouble up to the mark is damage; past it, an interrupted write.
struct SyncMark {
  std::uint64_t segment = 0;
  std::uint64_t record = 0;

  friend auto operator<=>(const SyncMark&, const SyncMark&) = default;
};

/// Nothing if the file is missing, damaged or another folder's.
std::optional<SyncMark> read_sync_mark(Folder& folder, std::uint64_t store_id);

/// Keeps the mark in two slots and writes to one until that is synced, so that a power cut leaves
/// the other whole. An old mark is still true, so the writes need no sync of their own.
class SyncMarkWriter {
 public:
  /// Leaves `mark` durable in both slots; the folder still has to be synced.
  SyncMarkWriter(Folder& folder, std::uint64_t store_id, SyncMark mark);

  /// A failed write is ignored: the previous mark stands.
  void write(SyncMark mark);
  /// Makes the last write durable. Throws SyncError.
  void sync();

 private:
  void write_slot(SyncMark mark);

  std::unique_ptr<File> file_;
  std::uint64_t store_id_;
  unsigned slot_ = 0;
  bool slot_is_fresh_ = false;
};

}  // namespace bloomgate::storage
