#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Names in the data folder. They are made of numbers only, never of users' text.
namespace bloomgate::storage {

inline const std::string kManifestName = "manifest";
inline const std::string kSyncMarkName = "synced";

std::string segment_name(std::uint64_t index);
std::optional<std::uint64_t> parse_segment_name(std::string_view name);

std::string attachment_name(std::uint64_t number);
std::optional<std::uint64_t> parse_attachment_name(std::string_view name);

struct SnapshotId {
  std::uint64_t filter_id = 0;
  /// Higher for each new snapshot, so that none overwrites one that a manifest names.
  std::uint64_t number = 0;
};

std::string snapshot_name(SnapshotId id);
std::optional<SnapshotId> parse_snapshot_name(std::string_view name);

// These two have the prefixes of snapshots and segments, by which backup scripts select files.

std::string make_pack_name(std::uint64_t number);
std::optional<std::uint64_t> parse_pack_name(std::string_view name);

/// For a run of idempotency records.
std::string make_run_name(std::uint64_t number);
std::optional<std::uint64_t> parse_run_name(std::string_view name);

}  // namespace bloomgate::storage
