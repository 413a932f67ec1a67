#include "service/engine/planning.h"

#include <algorithm>

#include <fmt/format.h>

#include "filter/bloom_layer.h"
#include "service/engine/error.h"
#include "service/engine/placement.h"

namespace bloomgate::engine {
namespace {

using config::format_size;
using config::quote;
using config::WhenFull;
using filter::Kind;

// Raises of the capacity take the other layers only by doubling, so they cannot use them up.
constexpr std::size_t kMaxFineGrainedLayers = filter::kMaxLayers / 2;

std::optional<storage::Time> expiry_of(const config::FilterSettings& settings, storage::Time now) {
  return settings.ttl.count() > 0 ? std::optional(now + settings.ttl) : std::nullopt;
}

Error conflict(const FilterState& state, const std::string& what) {
  return {Code::kConflict, fmt::format("filter {}: {}", quote(state.name()), what)};
}

// `kept_bytes` are those of the layers that the change keeps.
void check_max_memory(const storage::Description& description, const storage::Change& change,
                      std::uint64_t kept_bytes) {
  const std::uint64_t bytes =
      std::max(kept_bytes + change.get_new_layer_bytes(), full_window_bytes(description.settings));
  const std::uint64_t most = description.settings.max_memory;
  if (most == 0 || bytes <= most) return;
  throw Error(change.new_layers.empty() && !change.secret ? Code::kConflict : Code::kOutOfMemory,
              fmt::format("filter {} needs {}, more than its max_memory of {}; raise "
                          "max_memory, or ask for less capacity or a higher fpr",
                          quote(description.name), format_size(bytes), format_size(most)));
}

// A window has none: it makes its layers as keys come. Partitions have their own.
std::vector<filter::LayerShape> first_layers(const config::FilterSettings& settings,
                                             const FilterState* model) {
  if (settings.window.count() > 0 || settings.partitions > 0) return {};
  if (model != nullptr && !model->window() && model->settings().kind == settings.kind &&
      model->settings().fpr == settings.fpr) {
    // A capacity that was raised later is made up of several.
    std::vector<filter::LayerShape> shapes;
    std::uint64_t capacity = 0;
    for (const auto& layer : model->filter.layers()) {
      if (shapes.size() == kMaxFineGrainedLayers) break;
      capacity += shapes.emplace_back(layer->shape()).capacity;
      if (capacity == settings.capacity ||
          (capacity > settings.capacity && settings.capacity == model->settings().capacity)) {
        return shapes;
      }
    }
  }
  return {filter::Filter(settings.fpr, settings.kind)
              .plan_first_layer(settings.capacity, settings.when_full == WhenFull::kGrow)};
}

// The layer that takes the filter to the capacity in its settings, or past it.
filter::LayerShape plan_capacity_raise(const FilterState& state, std::uint64_t free_memory) {
  const std::size_t layer_count = state.filter.layers().size();
  if (layer_count == filter::kMaxLayers) {
    throw Error(Code::kFilterFull,
                fmt::format("filter {} has the most layers possible, {}; clear it, or create "
                            "another filter",
                            quote(state.name()), filter::kMaxLayers));
  }
  const std::uint64_t missing_capacity = state.settings().capacity - state.filter.capacity();
  const std::uint64_t allowance = memory_allowance(state, free_memory);
  for (std::uint64_t step = get_min_raise_step(state.filter);; step /= 2) {
    const filter::LayerShape shape = state.filter.plan_next_layer(std::max(step, missing_capacity));
    if (step <= missing_capacity || shape.memory_bytes() <= allowance ||
        layer_count >= kMaxFineGrainedLayers) {
      return shape;
    }
  }
}

void refuse_fixed_settings(const FilterState& state, const config::FilterSettings& after) {
  const config::FilterSettings& before = state.settings();
  const auto keep = [&](bool is_same, std::string_view setting) {
    if (is_same) return;
    throw conflict(state, fmt::format("{} cannot change, because the keys are not kept; create "
                                      "another filter and add the keys there",
                                      setting));
  };
  keep(after.fpr == before.fpr, fmt::format("fpr is {} and", before.fpr));
  keep(after.partitions == before.partitions, "partitions");
  keep(after.kind == before.kind, "kind");
  keep(after.key_rules == before.key_rules, "normalize, sort_query and drop_params");
  keep(after.window == before.window, "window");
  keep(after.capacity == before.capacity || before.kind != Kind::kCounting,
       "the capacity of a counting filter");
  if (after.capacity < before.capacity) {
    throw conflict(state, fmt::format("capacity is {} and can only rise", before.capacity));
  }
}

void check_same_layers(const FilterState& target, const filter::Filter& source) {
  const auto ours = target.filter.layers();
  for (std::size_t i = 0; i < std::min(ours.size(), source.layers().size()); ++i) {
    if (ours[i]->shape() == source.layers()[i]->shape()) continue;
    throw conflict(target, i == 0 ? "it cannot be merged with a filter of another capacity or fpr"
                                  : "it cannot be merged with a filter that grew by other steps");
  }
}

}  // namespace

storage::Change plan_import(const std::string& name, const config::FilterSettings& settings,
                            const filter::Secret& secret, storage::Time now) {
  config::check_filter_name(name);
  storage::Change change;
  change.secret = secret;
  change.description = {name, settings, expiry_of(settings, now)};
  return change;
}

storage::Change plan_creation(const std::string& name, const config::FilterSettings& settings,
                              const filter::Secret& secret, storage::Time now,
                              const FilterState* model) {
  storage::Change change = plan_import(name, settings, secret, now);
  change.new_layers = first_layers(settings, model);
  check_max_memory(*change.description, change, 0);
  return change;
}

storage::Change plan_patch(const FilterState& state, const Patch& patch, std::uint64_t free_memory,
                           storage::Time now) {
  storage::Description after = state.description;
  after.name = patch.name.value_or(after.name);
  config::check_filter_name(after.name);
  after.settings = patch.settings.applied_to(state.settings());
  if (patch.settings.ttl) after.expires_at = expiry_of(after.settings, now);
  if (patch.settings.like) throw conflict(state, "like can be given only when a filter is created");
  refuse_fixed_settings(state, after.settings);
  after.settings.check();

  storage::Change change;
  if (after.settings.capacity > state.filter.capacity() && !state.window() &&
      !state.is_partitioned()) {
    change.new_layers = {plan_capacity_raise({after, state.filter}, free_memory)};
  }
  check_max_memory(after, change, state.filter.bytes());
  change.description = after;
  return change;
}

storage::Change plan_clear(const FilterState& state, std::uint64_t free_memory) {
  storage::Change change;
  change.clears = true;
  // The same shapes again need no more memory, and stay fit to be merged with their likes.
  change.new_layers = first_layers(state.settings(), &state);
  // A single layer instead of many can be larger than they were, if it leaves a share of the rate
  // for growth and they did not.
  if (change.new_layers.size() == 1 &&
      change.new_layers[0].memory_bytes() >
          state.filter.bytes() + memory_allowance(state, free_memory)) {
    change.new_layers = {state.filter.plan_first_layer(state.settings().capacity, false)};
  }
  check_max_memory(state.description, change, 0);
  return change;
}

void check_mergeable(const NamedFilter& target, const FilterState& target_state,
                     const NamedFilter& source, const FilterState& source_state) {
  for (const FilterState* state : {&target_state, &source_state}) {
    state->require_whole("be merged");
    if (state->can_remove()) {
      throw conflict(*state, fmt::format("only Bloom filters can be merged, and its kind is {}",
                                         config::to_string(state->settings().kind)));
    }
    if (state->window()) throw conflict(*state, "a filter with a window cannot be merged");
  }
  if (target.secret() != source.secret()) {
    throw conflict(target_state,
                   fmt::format("it hashes keys with another secret than {}; filters can be merged "
                               "if one was created with \"like\" naming the other",
                               quote(source_state.name())));
  }
  if (target_state.settings().key_rules != source_state.settings().key_rules) {
    throw conflict(target_state,
                   "it cannot be merged with a filter that normalises keys otherwise");
  }
  check_same_layers(target_state, source_state.filter);
}

storage::Change plan_merge(const FilterState& target, const filter::Filter& source) {
  check_same_layers(target, source);
  const auto ours = target.filter.layers();
  const auto theirs = source.layers();
  storage::Change change;
  // A layer with room will take more keys, so it counts with no less than its planned rate.
  double rate = 0;
  for (std::size_t i = 0; i < std::max(ours.size(), theirs.size()); ++i) {
    const auto& layer =
        static_cast<const filter::BloomLayer&>(i < ours.size() ? *ours[i] : *theirs[i]);
    const double united =
        i < std::min(ours.size(), theirs.size())
            ? layer.rate_if_merged(static_cast<const filter::BloomLayer&>(*theirs[i]))
            : layer.estimated_rate();
    rate += (1 - rate) * std::max(united, layer.shape().rate);
    if (i >= ours.size()) change.new_layers.push_back(layer.shape());
  }
  if (rate > target.settings().fpr && target.settings().when_full != WhenFull::kDegrade) {
    throw Error(Code::kFilterFull,
                fmt::format("the union would take the false-positive rate of filter {} to {:.3g}, "
                            "past its target of {}; make filters that are to be merged with the "
                            "capacity for all their keys, or set when_full to degrade",
                            quote(target.name()), rate, target.settings().fpr));
  }
  check_max_memory(target.description, change, target.filter.bytes());
  return change;
}

}  // namespace bloomgate::engine
