#pragma once

#include <optional>
#include <string>

#include "service/engine/named_filter.h"

// Turns requests about whole filters into changes, or refuses them with an Error. Nothing here
// changes a filter.
namespace bloomgate::engine {

/// What PATCH asks for.
struct Patch {
  std::optional<std::string> name;
  config::NamedSettings settings;
  /// A filter that has the new name is deleted in the same step.
  bool may_replace = false;
};

/// With a `model` of the same size, the new filter gets its layout, so that the two can be merged;
/// but not a layout of so many layers that it would leave too few for growth.
storage::Change plan_creation(const std::string& name, const config::FilterSettings& settings,
                              const filter::Secret& secret, storage::Time now,
                              const FilterState* model = nullptr);
/// The caller attaches the layers.
storage::Change plan_import(const std::string& name, const config::FilterSettings& settings,
                            const filter::Secret& secret, storage::Time now);
/// `free_memory` is what the server's budget has left.
storage::Change plan_patch(const FilterState& state, const Patch& patch, std::uint64_t free_memory,
                           storage::Time now);
storage::Change plan_clear(const FilterState& state, std::uint64_t free_memory);

/// Throws unless the two are of a kind and a shape that can be merged.
void check_mergeable(const NamedFilter& target, const FilterState& target_state,
                     const NamedFilter& source, const FilterState& source_state);
/// Also refuses a union past the target rate. Nobody may edit either filter meanwhile.
storage::Change plan_merge(const FilterState& target, const filter::Filter& source);

}  // namespace bloomgate::engine
