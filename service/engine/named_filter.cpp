#include "service/engine/named_filter.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "filter/bloom_layer.h"
#include "service/engine/error.h"

namespace bloomgate::engine {
namespace {

// In the state, the catalog, the store's two lists of snapshots, and a checkpoint in progress.
constexpr std::uint64_t kNameCopyCount = 6;

// With the allocator's header and padding. A short text lies inside its std::string.
std::uint64_t get_heap_bytes(const std::string& text) {
  return text.size() <= std::string().capacity() ? 0 : text.size() + 24;
}

// Calls `function(layer, offset, count)` for each range of the digests.
template <typename Function>
void for_each_placement(const FilterState& state, const storage::Change& change,
                        Function function) {
  std::size_t offset = 0;
  for (const auto [layer, count] : change.placements) {
    function(*state.filter.layers()[layer], offset, count);
    offset += count;
  }
}

}  // namespace

std::uint64_t get_overhead_bytes(const storage::Description& description, std::size_t layer_count) {
  const config::FilterSettings& settings = description.settings;
  const std::uint64_t min_layer_count =
      settings.window.count() > 0 ? filter::Window::kGenerations : 1;
  return kOverheadBytes +
         kLayerOverheadBytes * (std::max<std::uint64_t>(layer_count, min_layer_count) - 1) +
         kNameCopyCount * get_heap_bytes(description.name) +
         get_heap_bytes(settings.key_rules.drop_params);
}

void FilterState::require_sound() const {
  if (damage.empty()) return;
  throw Error(Code::kDamaged,
              fmt::format("filter {} cannot answer, because {}; restore the data folder, run "
                          "bloomgate verify --salvage, or delete the filter",
                          config::quote(name()), damage));
}

void FilterState::require_whole(std::string_view what) const {
  if (!is_partitioned()) return;
  throw Error(Code::kConflict, fmt::format("filter {} is partitioned, so it cannot {}",
                                           config::quote(name()), what));
}

std::uint64_t full_window_bytes(const config::FilterSettings& settings) {
  if (settings.window.count() == 0 || settings.partitions > 0) return 0;
  const std::uint64_t capacity = filter::Window::even_share(settings.capacity);
  return filter::Window::kGenerations * filter::Window(settings.window)
                                            .plan_layer(filter::Filter(settings.fpr), capacity, {})
                                            .bytes();
}

std::uint64_t FilterState::capacity() const {
  if (gathered) return gathered->capacity;
  return window() ? settings().capacity : filter.capacity();
}

std::uint64_t FilterState::room(storage::Time now) const {
  if (gathered) return gathered->room;
  if (!window()) return filter.room();
  // Renewed keys stand in several generations, so only those of one are known to be different.
  const std::uint64_t taken = settings().renew ? window()->open_generation(filter, now).items()
                                               : window()->recent_items(filter, now);
  return capacity() - std::min(capacity(), taken);
}

std::size_t FilterState::first_open_layer(storage::Time now) const {
  return window() ? window()->first_open_layer(filter, now) : 0;
}

std::optional<std::uint32_t> FilterState::layer_with_room(std::uint64_t count) const {
  const auto layers = filter.layers();
  for (std::uint32_t index = 0; index < layers.size(); ++index) {
    if (layers[index]->room() >= count) return index;
  }
  return settings().when_full == config::WhenFull::kDegrade ? std::optional(0U) : std::nullopt;
}

std::uint64_t FilterState::reserved_bytes() const {
  return get_overhead_bytes() + std::max(filter.bytes(), full_window_bytes(settings()));
}

StatePtr state_after(const StatePtr& before, const storage::Change& change,
                     const filter::Filter* allocated) {
  if (!change.reshapes()) return before;
  auto next = std::make_shared<FilterState>(*before);
  if (change.description) next->description = *change.description;
  if (change.secret || change.clears) {
    next->filter = filter::Filter(next->settings().fpr, next->settings().kind);
  }
  if (change.secret && change.attached != nullptr) next->filter = *change.attached;
  if (change.expired_layers > 0) next->filter = next->filter.without_oldest(change.expired_layers);
  std::span<const filter::LayerShape> shapes = change.new_layers;
  if (allocated != nullptr) {
    next->filter = *allocated;
    shapes = shapes.subspan(allocated->layers().size());
  }
  for (const filter::LayerShape& shape : shapes) {
    const bool has_spare = change.spare_layer && change.spare_layer->shape() == shape;
    next->filter.append(has_spare ? change.spare_layer : filter::Layer::make(shape));
  }
  return next;
}

// Delegates, so that the destructor also runs if a layer throws.
EditReservation::EditReservation(const FilterState& state, const storage::Change& change,
                                 filter::Answers answers)
    : EditReservation(state, change) {
  for_each_placement(state, change, [&](filter::Layer& layer, std::size_t offset, auto count) {
    layer.reserve_edit(change.edit, change.digests.subspan(offset, count),
                       answers.subspan(offset, count));
  });
}

EditReservation::~EditReservation() {
  for_each_placement(*state_, *change_, [&](filter::Layer& layer, std::size_t offset, auto count) {
    layer.release_edit(change_->digests.subspan(offset, count));
  });
}

NamedFilter::NamedFilter(std::uint64_t id, const filter::Secret& secret, StatePtr state,
                         Budget& budget)
    : id_(id), secret_(secret), memory_(budget), state_(std::move(state)) {}

StatePtr NamedFilter::pin() const {
  const std::scoped_lock lock(pin_mutex_);
  return state_;
}

bool NamedFilter::try_claim(std::uint64_t count) {
  const auto layers = state_->filter.layers();
  const bool may_overfill = state_->settings().when_full == config::WhenFull::kDegrade &&
                            open_layer_ + 1 == layers.size() && !state_->window();
  // Others count their items before they release their claims, so this never sees too much room.
  const std::uint64_t claimed = claimed_ += count;
  if (may_overfill || claimed <= layers[open_layer_]->room()) return true;
  release(count);
  return false;
}

void NamedFilter::choose_open_layer() {
  const auto layers = state_->filter.layers();
  // In a window, the first of the newest generation.
  open_layer_ = static_cast<std::uint32_t>(state_->first_open_layer(storage::Time()));
  while (open_layer_ + 1 < layers.size() && layers[open_layer_]->room() == 0) ++open_layer_;
}

void NamedFilter::apply(const storage::Change& change, const StatePtr& next,
                        filter::Answers answers) {
  const auto layers = next->filter.layers();
  if (change.attached != nullptr && !change.secret) {
    for (std::size_t index = 0; const auto& theirs : change.attached->layers()) {
      static_cast<filter::BloomLayer&>(*layers[index++])
          .merge(static_cast<const filter::BloomLayer&>(*theirs));
    }
  }
  for_each_placement(*next, change, [&](filter::Layer& layer, std::size_t offset, auto count) {
    layer.edit(change.edit, change.digests.subspan(offset, count), answers.subspan(offset, count));
  });
  if (change.edit == filter::Edit::kRemove) has_refused = false;
  if (change.reshapes()) {
    StatePtr previous = next;
    {
      const std::scoped_lock lock(pin_mutex_);
      state_.swap(previous);
    }
    has_refused = false;
    growth_bytes = 0;
    choose_open_layer();
  }
  if (change.clears) ++drops;
  if (change.deletes_filter) retire();
}

void NamedFilter::retire() noexcept {
  ++drops;
  is_deleted_ = true;
  memory_.resize(0);
}

}  // namespace bloomgate::engine
