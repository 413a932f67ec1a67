// Changes to whole filters. The edits of keys are in applier_keys.cpp.
#include "service/engine/applier.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace bloomgate::engine {
namespace {

using config::format_size;

// The filter's part of the memory budget after `change`.
std::uint64_t bytes_after(const FilterState& state, const storage::Change& change) {
  const filter::Filter kept =
      state.filter.without_oldest(change.clears ? filter::kMaxLayers : change.expired_layers);
  const filter::Filter& base =
      change.secret && change.attached != nullptr ? *change.attached : kept;
  const std::uint64_t bytes = base.bytes() + change.get_new_layer_bytes();
  const auto& description = change.description ? *change.description : state.description;
  return get_overhead_bytes(description, base.layers().size() + change.new_layers.size()) +
         std::max(bytes, full_window_bytes(description.settings));
}

}  // namespace

void Applier::enact(Decision& decision) {
  storage::Change& change = decision.change.value();
  if (change.secret) decision.filter = draft(change);
  NamedFilter& filter = *decision.filter;
  decision.previous_state = filter.state();
  const std::string_view previous_name = decision.previous_state->name();
  const std::string_view old_name = change.secret ? std::string_view() : previous_name;
  std::string_view new_name = change.description ? change.description->name : old_name;
  if (change.deletes_filter) new_name = {};
  std::optional<Catalog::Rebinding> rebinding;
  if (new_name != old_name) rebinding.emplace(catalog, old_name, new_name, decision.filter);
  if (NamedFilter* replaced = decision.replaced.get()) {
    // Two gates are only ever held together under `names_mutex`, so their order does not matter.
    const std::scoped_lock gate(replaced->gate);
    change.replaces = replaced->id();
    commit(filter, change);
    retire_layers(*replaced->state());
    replaced->retire();
  } else {
    commit(filter, change);
  }
  if (change.clears) {
    for (const auto& weak_listener : std::exchange(filter.clear_listeners, {})) {
      if (const auto listener = weak_listener.lock()) listener->on_clear();
    }
  }
  // A merge may have filled it.
  filter.choose_open_layer();
  // An add that found the filter before its deletion still completes, as if it had come first.
  // Recovery skips its record.
  if (rebinding) rebinding->commit();
  ++version;
}

void Applier::admit(Decision& decision) const {
  const storage::Change& change = decision.change.value();
  if (!change.reshapes()) return;
  const FilterState state =
      change.secret ? FilterState{*change.description} : *decision.filter->state();
  const std::uint64_t held = change.secret ? 0 : decision.filter->memory().bytes();
  decision.memory = std::make_unique<Reservation>(budget);
  reserve(*decision.memory, std::max(bytes_after(state, change), held) - held, state);
}

FilterPtr Applier::draft(const storage::Change& creation) {
  // In a cluster, IDs must not depend on which creations this node has tried.
  if (creation.position) next_filter_id = creation.position->sequence;
  auto filter = std::make_shared<NamedFilter>(
      next_filter_id++, creation.secret.value(),
      std::make_shared<FilterState>(FilterState{creation.description.value()}), budget);
  if (!creation.position) {
    reserve(filter->memory(), bytes_after(*filter->state(), creation), *filter->state());
  }
  return filter;
}

KeyEdit Applier::fill_before_creation(const storage::Change& creation, KeyBatch& batch,
                                      const std::function<KeyEdit()>& fill) const {
  const auto state = std::make_shared<FilterState>(FilterState{creation.description.value()});
  batch.open(std::make_shared<NamedFilter>(0, creation.secret.value(), state, budget), state);
  const KeyEdit edit = fill();
  check_edit(*state, edit);
  return edit;
}

void Applier::reserve(Reservation& memory, std::uint64_t bytes, const FilterState& state) const {
  if (bytes <= memory.bytes() || memory.try_reclaim_and_resize(bytes)) return;
  if (bytes - memory.bytes() <= budget.available()) {
    throw Error(Code::kOutOfMemory,
                fmt::format("filter {} needs {} more, but an export or a snapshot still holds the "
                            "memory of a deleted or cleared filter; retry the request",
                            config::quote(state.name()), format_size(bytes - memory.bytes())));
  }
  throw Error(Code::kOutOfMemory,
              fmt::format("filter {} needs {} more, and {} of the server's memory budget of {} is "
                          "free; ask for less capacity or a higher fpr, or raise --max-memory",
                          config::quote(state.name()), format_size(bytes - memory.bytes()),
                          format_size(budget.available()), format_size(budget.limit())));
}

// Admit, log, apply. Only the first two can refuse.
void Applier::commit(NamedFilter& filter, const storage::Change& change, KeyBatch* batch) {
  const auto reserve_what_it_holds = [&] {
    filter.memory().resize(filter.is_deleted() ? 0 : filter.state()->reserved_bytes());
  };
  try {
    if (change.reshapes() && !change.position) {
      reserve(filter.memory(), bytes_after(*filter.state(), change), *filter.state());
    }
    log_and_apply(filter, change, batch);
  } catch (...) {
    reserve_what_it_holds();
    throw;
  }
  reserve_what_it_holds();
}

void Applier::log_and_apply(NamedFilter& filter, const storage::Change& change, KeyBatch* batch) {
  const StatePtr previous = filter.state();
  // An auto-creation has allocated its first layers for the probe.
  const StatePtr next = state_after(
      previous, change, batch != nullptr && change.secret ? &batch->state().filter : nullptr);
  filter::Answers answers;
  if (batch != nullptr) {
    answers = next->can_remove() ? batch->mark_selected_presence() : batch->selected_answers();
  }
  const EditReservation reservation(*next, change, answers);
  if (store) store->log(filter, change);
  // An exception would report a logged change as rejected.
  [&]() noexcept { filter.apply(change, next, answers); }();
  const bool drops_all = change.clears || change.deletes_filter;
  retire_layers(*previous, drops_all ? filter::kMaxLayers : change.expired_layers);
}

// A rehearsal shares its layers with the real filters.
void Applier::retire_layers(const FilterState& state, std::size_t layer_count) const {
  const auto layers = state.filter.layers();
  if (!store) return;
  for (const auto& layer : layers.first(std::min(layer_count, layers.size()))) layer->retire();
}

StatePtr Applier::populated(StatePtr state) const {
  // After a clear, the old and the new layers must not be resident together.
  if (!store || state->filter.is_populated() || !budget.reclaim_memory(0)) return state;
  for (const auto& layer : state->filter.layers()) layer->populate();
  return state;
}

}  // namespace bloomgate::engine
