#include "service/engine/placement.h"

#include <algorithm>

#include <fmt/format.h>

#include "service/engine/error.h"

namespace bloomgate::engine {
namespace {

using config::WhenFull;
using filter::LayerShape;

// When memory is short a filter grows by less, down to this part of the usual step. Still smaller
// layers would slow every check for little room.
constexpr std::uint64_t kSmallestStepDivisor = 8;
// Up to this many layers, a raise of the capacity adds just what was asked for.
constexpr std::size_t kMaxExactLayers = 4;

// The size that the next layer should have. A window's new generation expects as many keys as the
// last one got, so that a steady overload does not grow each one afresh.
std::uint64_t growth_step(const FilterState& state, storage::Time now) {
  const std::optional<filter::Window> window = state.window();
  if (!window) {
    const std::uint64_t last = state.filter.layers().back()->shape().capacity;
    return std::max(state.filter.growth_step(),
                    std::min(last * state.settings().expansion, config::kMostCapacity));
  }
  const filter::Filter open = window->open_generation(state.filter, now);
  if (!open.layers().empty()) return open.growth_step();
  const std::uint64_t even_share = filter::Window::even_share(state.settings().capacity);
  // Going by an overfilled generation, each would be larger than the last.
  if (state.settings().when_full == WhenFull::kDegrade) return even_share;
  return std::max(even_share, window->open_generation(state.filter, storage::Time()).items());
}

LayerShape plan_layer(const FilterState& state, std::uint64_t capacity, storage::Time now) {
  const std::optional<filter::Window> window = state.window();
  return window ? window->plan_layer(state.filter, capacity, now)
                : state.filter.plan_next_layer(capacity);
}

class Placer {
 public:
  Placer(const FilterState& state, std::uint64_t count, std::uint64_t free_memory,
         storage::Time now)
      : state_(&state), count_(count), left_(count), free_memory_(free_memory), now_(now) {}

  std::optional<AddPlan> plan_without_growth() {
    const std::size_t layers = state_->filter.layers().size();
    if (fill_open_layers() < layers && state_->settings().when_full == WhenFull::kDegrade) {
      place(layers - 1, left_);
    }
    return left_ == 0 ? std::optional(plan_) : std::nullopt;
  }

  AddPlan plan() {
    const auto layers = state_->filter.layers();
    const std::size_t first_open = fill_open_layers();
    if (left_ == 0) return plan_;

    const std::uint64_t allowed = capacity_to_add();
    if (state_->settings().when_full == WhenFull::kDegrade) {
      degrade(allowed, first_open < layers.size());
    } else if (left_ > allowed) {
      refuse(why_it_does_not_fit());
    } else if (!grow(left_, std::max(allowed, get_min_layer_capacity()))) {
      refuse(why_it_cannot_grow());
    }
    place(layers.size() - (plan_.new_layer ? 0 : 1), left_);
    return plan_;
  }

  AddPlan plan_empty_generation() {
    if (state_->filter.layers().size() == filter::kMaxLayers) refuse(why_it_cannot_grow());
    const bool degrades = state_->settings().when_full == WhenFull::kDegrade;
    if (!grow(1, degrades ? UINT64_MAX : std::max<std::uint64_t>(capacity_to_add(), 1))) {
      plan_.new_layer = plan_layer(*state_, 1, now_);
    }
    return plan_;
  }

 private:
  // A window that rejects gets the layer for a raised capacity only when the keys come.
  [[nodiscard]] std::uint64_t get_min_layer_capacity() const {
    const std::optional<filter::Window> window = state_->window();
    return window ? get_min_raise_step(window->open_generation(state_->filter, now_)) : 0;
  }

  // Returns the first of them.
  std::size_t fill_open_layers() {
    const auto layers = state_->filter.layers();
    const std::size_t first_open = state_->first_open_layer(now_);
    for (std::size_t index = first_open; index < layers.size(); ++index) {
      const std::uint64_t room = layers[index]->room();
      if (room >= left_ || !state_->can_remove()) place(index, std::min(left_, room));
    }
    return first_open;
  }

  void place(std::size_t layer, std::uint64_t keys) {
    if (keys == 0) return;
    plan_.placements.push_back(
        {static_cast<std::uint32_t>(layer), static_cast<std::uint32_t>(keys)});
    left_ -= keys;
  }

  // How much capacity `when_full` lets the filter add. A window has to add layers to get to its
  // own.
  [[nodiscard]] std::uint64_t capacity_to_add() const {
    if (state_->settings().when_full == WhenFull::kGrow) return UINT64_MAX;
    if (!state_->window()) return 0;
    const std::uint64_t room = state_->room(now_);
    return room - std::min(room, count_ - left_);
  }

  // Only a window can have capacity left to add. It adds no layer that would take the memory of
  // its coming generations, since without a layer it could not even degrade.
  void degrade(std::uint64_t allowed, bool has_open_layer) {
    const std::uint64_t kept_back = full_window_bytes(state_->settings());
    if (allowed > 0 && grow(std::min(left_, allowed), UINT64_MAX, kept_back)) return;
    if (!has_open_layer && !grow(1, UINT64_MAX)) refuse(why_it_cannot_grow());
  }

  bool grow(std::uint64_t least, std::uint64_t most, std::uint64_t kept_back = 0) {
    if (state_->filter.layers().size() == filter::kMaxLayers) return false;
    const std::uint64_t layer_overhead =
        get_overhead_bytes(state_->description, state_->filter.layers().size() + 1) -
        state_->get_overhead_bytes();
    const std::uint64_t allowance =
        memory_allowance(*state_, free_memory_ - std::min(free_memory_, layer_overhead));
    const std::uint64_t step = growth_step(*state_, now_);
    for (std::uint64_t divisor = 1; divisor <= kSmallestStepDivisor; divisor *= 2) {
      const std::uint64_t capacity =
          std::max<std::uint64_t>(std::clamp(step / divisor, least, most), 1);
      const LayerShape shape = plan_layer(*state_, capacity, now_);
      if (shape.memory_bytes() + kept_back > allowance) continue;
      plan_.new_layer = shape;
      return true;
    }
    return false;
  }

  [[nodiscard]] std::string why_it_does_not_fit() const {
    if (state_->settings().kind == filter::Kind::kCounting) {
      return "a counting filter cannot grow, so remove keys, or clear it if its counters are stuck";
    }
    if (state_->room(now_) >= count_)
      return "a batch has to fit into one of its layers, so send smaller ones";
    return "PATCH it with a higher capacity or with when_full set to grow";
  }

  [[nodiscard]] std::string why_it_cannot_grow() const {
    if (state_->filter.layers().size() == filter::kMaxLayers) {
      return fmt::format("it has the most layers possible, {}", filter::kMaxLayers);
    }
    return memory_allowance(*state_, free_memory_) < free_memory_
               ? "another layer would pass its max_memory, so raise that"
               : "another layer would pass the server's memory budget, so raise --max-memory";
  }

  [[noreturn]] void refuse(const std::string& remedy) const {
    throw Error(Code::kFilterFull,
                fmt::format("filter {} is too full: its capacity of {} has room for {} more keys "
                            "and this request brings {} new ones; {}",
                            config::quote(state_->name()), state_->capacity(), state_->room(now_),
                            count_, remedy));
  }

  const FilterState* state_;
  std::uint64_t count_;
  std::uint64_t left_;
  std::uint64_t free_memory_;
  storage::Time now_;
  AddPlan plan_;
};

// Calls `plan` on a Placer for the layers that have not expired by `now`.
AddPlan plan_in_live_layers(AddPlan (Placer::*plan)(), const FilterState& state,
                            std::uint64_t count, std::uint64_t free_memory, storage::Time now) {
  const std::size_t expired = state.filter.expired_layers(now);
  if (expired == 0) return (Placer(state, count, free_memory, now).*plan)();
  const FilterState live{state.description, state.filter.without_oldest(expired), {}};
  const std::uint64_t freed = state.reserved_bytes() - live.reserved_bytes();
  AddPlan result = (Placer(live, count, free_memory + freed, now).*plan)();
  result.expired_layers = static_cast<std::uint32_t>(expired);
  return result;
}

}  // namespace

AddPlan plan_add(const FilterState& state, std::uint64_t count, std::uint64_t free_memory,
                 storage::Time now) {
  return plan_in_live_layers(&Placer::plan, state, count, free_memory, now);
}

AddPlan plan_next_generation(const FilterState& state, std::uint64_t free_memory,
                             storage::Time now) {
  return plan_in_live_layers(&Placer::plan_empty_generation, state, 0, free_memory, now);
}

std::uint64_t get_min_raise_step(const filter::Filter& filter) {
  if (filter.layers().size() < kMaxExactLayers) return 0;
  return std::min(filter.capacity() - filter.layers().front()->shape().capacity,
                  config::kMostCapacity);
}

std::optional<AddPlan> plan_without_growth(const FilterState& state, std::uint64_t count,
                                           storage::Time now) {
  return Placer(state, count, 0, now).plan_without_growth();
}

std::uint64_t memory_allowance(const FilterState& state, std::uint64_t free_memory) {
  const std::uint64_t bytes = state.filter.bytes();
  const std::uint64_t in_budget =
      free_memory + state.reserved_bytes() - state.get_overhead_bytes() - bytes;
  const std::uint64_t most = state.settings().max_memory;
  return most == 0 ? in_budget : std::min(in_budget, most - std::min(most, bytes));
}

std::uint64_t smallest_growth_bytes(const FilterState& state, storage::Time now) {
  const std::uint64_t capacity = growth_step(state, now) / kSmallestStepDivisor;
  return plan_layer(state, std::max<std::uint64_t>(capacity, 1), now).memory_bytes();
}

}  // namespace bloomgate::engine
