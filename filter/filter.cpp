#include "filter/filter.h"

#include <algorithm>

#include "filter/cuckoo_sizing.h"
#include "filter/line_sizing.h"

namespace bloomgate::filter {
namespace {

// Most filters never grow, so the first layer gets most of the target. Even a fixed one leaves a
// little, so that its capacity can be raised later without passing the target.
constexpr double kFirstShareIfGrowing = 0.75;
constexpr double kFirstShareIfFixed = 0.99;
// Of what is left. Each layer then needs a third of a bit a key more than the one before.
constexpr double kNextShare = 0.15;
// Less than the most layers leave; only a file made elsewhere could have spent more.
constexpr double kLeastShareLeft = 1e-7;

// Every layer costs each check a cache miss, so a filter quadruples while that wastes little
// memory, and doubles after that.
constexpr std::uint64_t kQuadrupleBelow = 1'000'000;

template <typename Measure>
auto sum(std::span<const std::shared_ptr<Layer>> layers, Measure measure) {
  decltype(measure(*layers[0])) total = 0;
  for (const auto& layer : layers) total += measure(*layer);
  return total;
}

}  // namespace

std::uint64_t Filter::items() const {
  return sum(layers_, [](const Layer& layer) { return layer.items(); });
}

std::uint64_t Filter::capacity() const {
  return sum(layers_, [](const Layer& layer) { return layer.shape().capacity; });
}

std::uint64_t Filter::room() const {
  return sum(layers_, [](const Layer& layer) { return layer.room(); });
}

std::uint64_t Filter::bytes() const {
  return sum(layers_, [](const Layer& layer) {
    return std::max(layer.shape().memory_bytes(), layer.shape().bytes() + layer.extra_bytes());
  });
}

std::uint64_t Filter::spare_bytes() const {
  return bytes() - sum(layers_, [](const Layer& layer) {
           return layer.shape().bytes() + layer.extra_bytes();
         });
}

bool Filter::is_overfilled() const {
  return std::ranges::any_of(
      layers_, [](const auto& layer) { return layer->items() > layer->shape().capacity; });
}

bool Filter::is_populated() const { return std::ranges::all_of(layers_, &Layer::is_populated); }

double Filter::estimated_rate() const {
  double rate = 0;
  for (const auto& layer : layers_) rate += (1 - rate) * layer->estimated_rate();
  return rate;
}

std::size_t Filter::expired_layers(Time now) const {
  std::size_t count = 0;
  while (count < layers_.size() && layers_[count]->shape().expires_at <= now) ++count;
  return count;
}

Filter Filter::without_oldest(std::size_t count) const {
  Filter rest(target_rate_, kind_);
  const auto kept = layers().subspan(std::min(count, layers_.size()));
  rest.layers_.assign(kept.begin(), kept.end());
  return rest;
}

Filter Filter::with_target(double target_rate) const {
  Filter copy = *this;
  copy.target_rate_ = target_rate;
  return copy;
}

void Filter::find(std::span<const Digest> digests, Answers holders, Time now) const {
  std::ranges::fill(holders, 0);
  // Newest first is also the quickest: those hold most keys, and a key that is found is spared the
  // other layers.
  for (std::size_t mark = layers_.size(), expired = expired_layers(now); mark > expired; --mark) {
    layers_[mark - 1]->find(digests, holders, static_cast<std::uint8_t>(mark));
  }
}

std::uint64_t Filter::copies_of(const Digest& digest) const {
  std::uint8_t holder = 0;
  find(std::span(&digest, 1), std::span(&holder, 1));
  return holder == 0 ? 0 : layers_[holder - 1]->copies_of(digest);
}

std::uint64_t Filter::further_copies() const {
  return sum(layers_, [](const Layer& layer) { return layer.further_copies(); });
}

LayerShape Filter::plan_first_layer(std::uint64_t capacity, bool will_grow) const {
  return Filter(target_rate_, kind_)
      .plan(capacity, target_rate_ * (will_grow ? kFirstShareIfGrowing : kFirstShareIfFixed));
}

LayerShape Filter::plan_next_layer(std::uint64_t capacity) const {
  const double planned = sum(layers_, [](const Layer& layer) { return layer.shape().rate; });
  // A merge can take a layer past its share. So can `degrade`, and then past the whole target.
  const double overspent = sum(layers_, [](const Layer& layer) {
    const bool is_over = layer.items() > layer.shape().capacity;
    return is_over ? std::max(layer.estimated_rate() - layer.shape().rate, 0.0) : 0.0;
  });
  const double left = std::max(target_rate_ - planned, target_rate_ * kLeastShareLeft);
  return plan(capacity, std::max(left - overspent, left / 100) * kNextShare);
}

LayerShape Filter::plan(std::uint64_t capacity, double rate) const {
  if (kind_ == Kind::kCuckoo) {
    return layers_.empty() ? plan_cuckoo_layer(capacity, rate)
                           : refine_cuckoo_layer(layers_.back()->shape(), capacity, rate);
  }
  LayerShape shape = plan_line_layer(kind_, capacity, rate);
  shape.salt = static_cast<std::uint32_t>(layers_.size());
  return shape;
}

std::uint64_t Filter::growth_step() const {
  const std::uint64_t now = capacity();
  return now < kQuadrupleBelow ? 3 * now : now;
}

}  // namespace bloomgate::filter
