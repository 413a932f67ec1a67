#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "service/engine/named_filter.h"

// Decides where new keys go and when a filter grows. Nothing here changes a filter. `free_memory`
// is what the server's budget has left.
namespace bloomgate::engine {

struct AddPlan {
  /// To be dropped first. The placements count layers without them.
  std::uint32_t expired_layers = 0;
  std::optional<filter::LayerShape> new_layer;
  /// For kinds that can remove, at most one: keys that collide must meet in one layer.
  std::vector<storage::Placement> placements;
};

/// Places `count` distinct new keys in the layers' room, and deals with the rest as `when_full`
/// says. Throws an Error if there is no room.
AddPlan plan_add(const FilterState& state, std::uint64_t count, std::uint64_t free_memory,
                 storage::Time now);

/// The same within the layers that there are, or nothing if that would take another. It counts in
/// integers only, so every node of a cluster comes to the same plan.
std::optional<AddPlan> plan_without_growth(const FilterState& state, std::uint64_t count,
                                           storage::Time now);

/// For a window whose newest generation has closed by `now`: starts the next one, without keys. If
/// memory is short the layer is the smallest possible, even past max_memory, since only a new
/// generation lets the older ones expire. Throws an Error if the filter can have no more layers.
AddPlan plan_next_generation(const FilterState& state, std::uint64_t free_memory,
                             storage::Time now);

/// The least capacity of a layer that is added to `filter` because its capacity was raised. It is
/// zero for the first few layers, and then doubles what was added to the first one, so that the
/// number of layers is logarithmic in the number of raises.
std::uint64_t get_min_raise_step(const filter::Filter& filter);

/// The memory that the filter may still take, within its own limit and the server's.
std::uint64_t memory_allowance(const FilterState& state, std::uint64_t free_memory);

/// The memory of the smallest layer by which a full filter would grow.
std::uint64_t smallest_growth_bytes(const FilterState& state, storage::Time now);

}  // namespace bloomgate::engine
