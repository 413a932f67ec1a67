#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "service/engine/attachments.h"
#include "service/engine/error.h"
#include "service/engine/named_filter.h"
#include "service/engine/receipts.h"
#include "service/storage/log_reader.h"

namespace bloomgate::engine {

enum class RecoveryMode : std::uint8_t {
  /// A filter that may have lost anything is marked as damaged.
  kStrict,
  /// Names, settings and sizes only. The layers stay empty and take no memory.
  kOutline,
  /// Keeps whatever can be read, though keys may be missing.
  kSalvage,
};

/// What a data folder holds.
struct Recovered {
  storage::Manifest manifest;
  /// There was no data, and `manifest` is still to be written.
  bool is_new = false;
  /// With distinct names. Damaged ones are among them.
  std::vector<FilterPtr> filters;
  storage::LogEnd log_end;
  /// The files that replayed records refer to, by number.
  std::map<std::uint64_t, AttachmentUse> attachments;
  /// Null unless idempotency records were loaded.
  std::shared_ptr<Receipts> receipts;
  /// That of the last record, if it came from a cluster.
  std::optional<storage::Position> position;
  std::vector<storage::Finding> findings;
  /// If not empty, damage that may have hidden the creation or renaming of filters.
  std::string catalog_damage;
  /// In salvage, the filters that may have lost keys.
  std::vector<std::string> incomplete;
};

/// Thrown by long work that was asked to stop.
class Stopped : public Error {
 public:
  Stopped() : Error(Code::kOverloaded, "the server is stopping") {}
};

/// Loads the snapshots and replays the log. Memory is counted against `budget` but not refused.
/// Throws if a file cannot be read, or if there is no sound manifest to say what the folder should
/// hold.
///
/// Idempotency records are loaded only if `max_receipt_bytes` is given. Those that exceed it are
/// written to new files; no other file is created or changed.
Recovered recover(storage::Folder& folder, RecoveryMode mode, Budget& budget,
                  const std::stop_token& stop = {},
                  std::optional<std::uint64_t> max_receipt_bytes = std::nullopt);

/// The same from a manifest that the caller supplies.
Recovered recover_from(storage::Manifest manifest, storage::Folder& folder, RecoveryMode mode,
                       Budget& budget, const std::stop_token& stop = {},
                       std::optional<std::uint64_t> max_receipt_bytes = std::nullopt);

/// The store that a log segment, a snapshot or a pack belongs to. Nothing for other and damaged
/// files.
std::optional<std::uint64_t> store_id_in(storage::Folder& folder, const std::string& name);

/// The manifest is missing, damaged or another folder's.
class ManifestDamage : public std::runtime_error {
 public:
  explicit ManifestDamage(const storage::Finding& finding)
      : std::runtime_error(finding.to_string()) {}
};

}  // namespace bloomgate::engine
