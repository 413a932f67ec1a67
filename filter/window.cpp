#include "filter/window.h"

namespace bloomgate::filter {

std::chrono::milliseconds Window::quarter() const {
  // Rounded up, or a sixth generation could be alive for a millisecond.
  return (length_ + std::chrono::milliseconds(3)) / 4;
}

std::chrono::milliseconds Window::lifetime() const { return length_ + quarter(); }

bool Window::is_ahead_of(const Filter& filter, Time now) const {
  return !filter.layers().empty() && get_closing_time(filter) - quarter() > now;
}

Time Window::get_closing_time(const Filter& filter) const {
  return filter.layers().back()->shape().expires_at - length_;
}

// A layer takes keys for as long as it can still keep them for a whole window.
std::size_t Window::first_open_layer(const Filter& filter, Time now) const {
  const auto layers = filter.layers();
  std::size_t first = layers.size();
  while (first > 0 && layers[first - 1]->shape().expires_at > now + length_ &&
         layers[first - 1]->shape().expires_at == layers.back()->shape().expires_at) {
    --first;
  }
  return first;
}

Filter Window::open_generation(const Filter& filter, Time now) const {
  return filter.without_oldest(first_open_layer(filter, now))
      .with_target(filter.target_rate() / kGenerations);
}

std::uint64_t Window::recent_items(const Filter& filter, Time now) const {
  if (is_ahead_of(filter, now)) now = get_closing_time(filter) - quarter();
  std::uint64_t items = 0;
  for (const auto& layer : filter.layers()) {
    if (layer->shape().expires_at - lifetime() > now - length_) items += layer->items();
  }
  return items;
}

// With a little to spare, so that the jitter of an even flow makes no second layer.
std::uint64_t Window::even_share(std::uint64_t capacity) {
  return capacity / 4 + capacity / 64 + 1;
}

LayerShape Window::plan_layer(const Filter& filter, std::uint64_t capacity, Time now) const {
  const Filter generation = open_generation(filter, now);
  const bool is_first = generation.layers().empty();
  LayerShape shape =
      is_first ? generation.plan_first_layer(capacity, true) : generation.plan_next_layer(capacity);
  shape.expires_at = is_first ? now + lifetime() : generation.layers()[0]->shape().expires_at;
  // Never the salt of a recent layer, so that a false positive does not stay one.
  shape.salt = filter.layers().empty() ? static_cast<std::uint32_t>(now.time_since_epoch().count())
                                       : filter.layers().back()->shape().salt + 1;
  return shape;
}

}  // namespace bloomgate::filter
