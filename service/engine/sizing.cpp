#include "service/engine/sizing.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "filter/cuckoo_sizing.h"
#include "filter/line_sizing.h"
#include "service/engine/placement.h"
#include "service/engine/planning.h"

namespace bloomgate::engine {
namespace {

using config::WhenFull;
using filter::LayerShape;

constexpr std::uint64_t kPointsPerLayer = 32;

// A layer, and the items that it ends up with.
struct Fill {
  LayerShape shape;
  std::uint64_t items = 0;
};

double rate_of(const LayerShape& shape, std::uint64_t items) {
  if (shape.kind == filter::Kind::kCuckoo) return filter::cuckoo_rate(shape, items);
  const filter::ErrorModel model(shape.planes, shape.bits_per_line,
                                 filter::cells_per_line(shape.kind));
  const auto lines = static_cast<double>(std::uint64_t{shape.shards} * shape.plane_lines);
  return model.rate_at_load(model.load_at_items(static_cast<double>(items) / lines));
}

// Layers fill one after another, and a key is a false positive if it is one in any of them.
std::vector<Forecast::Point> trace(const std::vector<Fill>& fills) {
  std::vector<Forecast::Point> points(1);
  for (const Fill& fill : fills) {
    const Forecast::Point start = points.back();
    const std::uint64_t steps = std::min(kPointsPerLayer, fill.items);
    for (std::uint64_t step = 1; step <= steps; ++step) {
      const std::uint64_t items = fill.items * step / steps;
      points.push_back(
          {start.items + items, start.rate + (1 - start.rate) * rate_of(fill.shape, items)});
    }
  }
  return points;
}

// Each generation gets the keys of a quarter of the window.
std::vector<Fill> even_generations(const config::FilterSettings& settings) {
  const LayerShape shape = filter::Window(settings.window)
                               .plan_layer(filter::Filter(settings.fpr),
                                           filter::Window::even_share(settings.capacity), {});
  return std::vector<Fill>(filter::Window::kGenerations, {shape, (settings.capacity + 3) / 4});
}

bool can_add_layer(const FilterState& state, std::uint64_t free_memory) {
  return state.settings().when_full == WhenFull::kGrow &&
         state.filter.layers().size() < filter::kMaxLayers &&
         smallest_growth_bytes(state, {}) <= memory_allowance(state, free_memory);
}

}  // namespace

Size::Size(config::FilterSettings wanted) : settings(std::move(wanted)) {
  // Its parts together take as much as a whole one.
  settings.partitions = 0;
  memory_bytes =
      full_window_bytes(settings) + plan_creation("any", settings, {}, {}).get_new_layer_bytes();
}

double Size::bits_per_key() const {
  return 8 * static_cast<double>(memory_bytes) / static_cast<double>(settings.capacity);
}

// As docs/durability.md has it: the old snapshot, the new one, and a log that may be as large.
std::uint64_t Size::disk_bytes() const { return 3 * memory_bytes + (std::uint64_t{256} << 20); }

std::string Size::to_json() const {
  return fmt::format(R"({{"kind":"{}","capacity":{},"fpr":{},"memory_bytes":{},)"
                     R"("bits_per_key":{:.2f},"disk_bytes":{}}})",
                     config::to_string(settings.kind), settings.capacity, settings.fpr,
                     memory_bytes, bits_per_key(), disk_bytes());
}

Forecast::Forecast(const FilterState& state, std::uint64_t free_memory) {
  state.require_whole("be forecast");
  if (state.window()) {
    points = trace(even_generations(state.settings()));
    then = "expire";
    return;
  }
  std::vector<Fill> fills;
  for (const auto& layer : state.filter.layers()) {
    fills.push_back({layer->shape(), std::max(layer->shape().capacity, layer->items())});
  }
  if (state.settings().when_full == WhenFull::kDegrade) {
    fills.back().items += (fills.back().items + 1) / 2;
    then = "degrade";
  } else if (can_add_layer(state, free_memory)) {
    const LayerShape next = state.filter.plan_next_layer(state.filter.growth_step());
    fills.push_back({next, next.capacity});
    then = "grow";
  } else {
    then = "reject";
  }
  points = trace(fills);
}

std::string Forecast::to_json() const {
  std::string list;
  for (const Point& point : points) {
    list += fmt::format(R"({}{{"items":{},"fpr":{:.4g}}})", list.empty() ? "" : ",", point.items,
                        point.rate);
  }
  return fmt::format(R"({{"points":[{}],"then":"{}"}})", list, then);
}

}  // namespace bloomgate::engine
