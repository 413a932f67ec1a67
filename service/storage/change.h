#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/filter_settings.h"
#include "filter/bytes.h"
#include "filter/digest.h"
#include "filter/filter.h"
#include "service/storage/log_format.h"
#include "service/storage/position.h"

namespace bloomgate::storage {

using filter::Time;

/// What users have said about a filter.
struct Description {
  std::string name;
  config::FilterSettings settings;
  std::optional<Time> expires_at;
  /// Of the declaration that was in force for its name when it was last described; else zero.
  std::uint64_t declaration_checksum = 0;
  /// For a partitioned filter: the random number under which its partitions are kept.
  std::uint64_t partitions_id = 0;

  void encode(filter::ByteWriter& out) const;
  static Description decode(filter::ByteReader& in);
};

/// The answers to a request that had an idempotency key.
struct Receipt {
  /// Of the filter and the idempotency key.
  filter::Digest id{};
  /// Of what was asked.
  std::uint64_t fingerprint = 0;
  Time made_at;
  /// A bit for each key, from the low end of each byte.
  std::string answer_bits;
  /// In a cluster, that of its change's position. Not encoded with it.
  std::uint64_t sequence = 0;

  void encode(filter::ByteWriter& out) const;
  static Receipt decode(filter::ByteReader& in);
};

/// The next `count` digests of a change go to this layer.
struct Placement {
  std::uint32_t layer;
  std::uint32_t count;
};

/// All that one request does to one filter. It is one log record, so it survives a crash whole or
/// not at all. The parts apply in the order they stand here, and leave nothing to the clock or to
/// chance.
struct Change {
  /// Present in the change that creates the filter.
  std::optional<filter::Secret> secret;
  /// The ID of a filter that this one takes the place of.
  std::optional<std::uint64_t> replaces;
  std::optional<Description> description;
  /// Drops all layers.
  bool clears = false;
  /// Drops the oldest ones.
  std::uint32_t expired_layers = 0;
  std::vector<filter::LayerShape> new_layers;
  /// If it has the shape of a new layer, it is used instead of allocating one. Not part of the
  /// record.
  std::shared_ptr<filter::Layer> spare_layer;
  /// The number of a file whose layers a new filter starts with, or an existing one merges in.
  std::optional<std::uint64_t> attachment;
  /// Those layers, once they are loaded. Not part of the record.
  const filter::Filter* attached = nullptr;
  filter::Edit edit = filter::Edit::kInsert;
  /// Views, of the request's memory or of the record's.
  std::span<const Placement> placements;
  std::span<const filter::Digest> digests;
  /// In the same record, so that no crash can keep the edit and lose its answers.
  std::optional<Receipt> receipt;
  bool deletes_filter = false;
  /// In a cluster, where its message stands in the log.
  std::optional<Position> position;

  [[nodiscard]] bool reshapes() const {
    return description || clears || expired_layers > 0 || !new_layers.empty();
  }

  [[nodiscard]] std::uint64_t get_new_layer_bytes() const;

  /// Replaces `fields` with the record's fields. Its data is the digests as they lie in memory.
  void encode(std::string& fields) const;
  /// Throws filter::FormatError.
  static Change decode(const Record& record);
};

}  // namespace bloomgate::storage
