#pragma once

#include <chrono>
#include <cstdint>

#include "filter/filter.h"

namespace bloomgate::filter {

/// The arithmetic of a sliding window. Time is cut into quarters of the window. The keys of one
/// quarter form a generation: a growing filter of its own, whose layers all expire one window after
/// the quarter ends. At most five generations are alive, and each has a fifth of the target rate.
///
/// A quarter starts with its first add, so an idle filter makes no layers.
class Window {
 public:
  static constexpr std::uint64_t kGenerations = 5;

  explicit Window(std::chrono::milliseconds length) : length_(length) {}

  /// The index of the first layer that takes keys at `now`; the number of layers if none does.
  /// While is_ahead_of(`now`), the newest generation stays open until another is appended.
  [[nodiscard]] std::size_t first_open_layer(const Filter& filter, Time now) const;
  /// The layers from there on, as a filter with a generation's share of the target.
  [[nodiscard]] Filter open_generation(const Filter& filter, Time now) const;

  /// Whether the newest generation starts after `now`, as it does when the clock has stepped back.
  [[nodiscard]] bool is_ahead_of(const Filter& filter, Time now) const;
  /// The first time at which the newest generation takes no keys. `filter` must have a layer.
  [[nodiscard]] Time get_closing_time(const Filter& filter) const;
  /// How long a generation takes keys.
  [[nodiscard]] std::chrono::milliseconds quarter() const;

  /// Keys that are known to have come within the last window. While is_ahead_of(`now`), that is the
  /// window that ends with the start of the newest generation.
  [[nodiscard]] std::uint64_t recent_items(const Filter& filter, Time now) const;

  /// The first layer of a generation, when `capacity` keys a window come evenly.
  [[nodiscard]] static std::uint64_t even_share(std::uint64_t capacity);
  /// The layer to append to `filter` at `now`: one more for the open generation, or the first of a
  /// new one.
  [[nodiscard]] LayerShape plan_layer(const Filter& filter, std::uint64_t capacity, Time now) const;

 private:
  [[nodiscard]] std::chrono::milliseconds lifetime() const;

  std::chrono::milliseconds length_;
};

}  // namespace bloomgate::filter
