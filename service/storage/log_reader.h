#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "service/storage/finding.h"
#include "service/storage/folder.h"
#include "service/storage/log_format.h"
#include "service/storage/manifest.h"

namespace bloomgate::storage {

struct Segment {
  std::uint64_t index = 0;
  /// No record in it has a lower number.
  std::uint64_t first_record = 0;
  /// Up to the end of its last whole record.
  std::uint64_t bytes = 0;
};

/// What a LogWriter needs to go on from where a reader stopped.
struct LogEnd {
  /// From the manifest's first segment on, without holes.
  std::vector<Segment> segments;
  std::uint64_t last_record = 0;
  /// The segments from this index on may hold unsynced bytes.
  std::uint64_t first_unsynced_segment = 0;
  /// The log ends in damage, which must stay as it is for salvage.
  bool is_damaged = false;
};

class LogVisitor {
 public:
  virtual ~LogVisitor() = default;

  /// In order of their numbers. The record's bytes last for this call, and are 8-byte aligned.
  virtual void on_record(const Record& record) = 0;
  /// The records from after the previous one up to `last_lost` may be missing. Nothing means that
  /// the damage cost no record.
  virtual void on_damage(const Finding& finding, std::optional<std::uint64_t> last_lost) = 0;
};

/// Reads the log from the manifest's start, changing nothing. Past the sync mark, the first
/// record that is not whole ends the log. Up to the mark it is damage, and reading goes on at the
/// next whole record.
LogEnd read_log(Folder& folder, const Manifest& manifest, LogVisitor& visitor);

}  // namespace bloomgate::storage
