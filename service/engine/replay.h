#pragma once

#include <cstdint>
#include <vector>

#include "service/engine/named_filter.h"

namespace bloomgate::engine {

/// Applies log records to one filter whose snapshot was written while they came in. Bloom adds can
/// simply be applied again. Other edits cannot, so they skip the shards that already have them.
class Replayer {
 public:
  Replayer() = default;
  /// By layer and shard, the last record that the snapshot's shard holds.
  explicit Replayer(std::vector<std::vector<std::uint64_t>> stamps);

  /// Throws filter::FormatError for a change that does not fit the filter. If `follows_loss`, for
  /// salvage, earlier records may be missing, and it does its best instead.
  void apply(NamedFilter& filter, std::uint64_t record, storage::Change change, bool follows_loss);

 private:
  std::vector<std::vector<std::uint64_t>> stamps_;
  std::uint64_t last_stamp_ = 0;
};

}  // namespace bloomgate::engine
