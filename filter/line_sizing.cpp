#include "filter/line_sizing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

namespace bloomgate::filter {
namespace {

// A shard of this size takes some 200,000 keys, so its load is within a few tenths of a percent of
// the mean. Smaller shards would be loaded unevenly enough to raise the rate.
constexpr std::uint64_t kMinPlaneCells = std::uint64_t{4096} * kLineBits;

// For Bloom, short of 5%, which must also cover the margins and the rounding to whole lines. The
// shorter lines of counters are loaded less evenly.
double most_cells_over_textbook(Kind kind) { return kind == Kind::kBloom ? 1.046 : 1.08; }

struct Layout {
  std::uint32_t planes = 0;
  std::uint32_t bits_per_line = 0;
  double items_per_line = 0;

  [[nodiscard]] double lines_per_key() const { return planes / items_per_line; }
};

Layout smallest_layout(Kind kind, std::uint32_t planes, double rate) {
  Layout best;
  for (std::uint32_t bits = kMaxBitsPerLine; bits > 0; --bits) {
    const ErrorModel model(planes, bits, cells_per_line(kind));
    const double items = model.items_at_load(model.load_at_rate(rate));
    if (items < best.items_per_line) break;
    best = {planes, bits, items};
  }
  return best;
}

Layout choose_layout(Kind kind, double rate) {
  // At high rates the allowance for uncounted items outweighs what a second line could save.
  if (rate >= (kind == Kind::kBloom ? 0.007 : 0.05)) return smallest_layout(kind, 1, rate);
  const double textbook_cells = -std::log(rate) / (std::numbers::ln2 * std::numbers::ln2);
  const double most_lines = textbook_cells * most_cells_over_textbook(kind) / cells_per_line(kind);
  // Fewer planes than this cannot hold the number of bits that the rate needs.
  const auto fewest = static_cast<std::uint32_t>(-std::log2(rate) / (kMaxBitsPerLine + 2)) + 1;
  Layout layout;
  for (std::uint32_t planes = std::min(fewest, kMaxLinesPerKey); planes <= kMaxLinesPerKey;
       ++planes) {
    layout = smallest_layout(kind, planes, rate);
    if (layout.lines_per_key() <= most_lines) break;
  }
  return layout;
}

// Choosing takes thousands of evaluations of the error model, and servers plan the same layer for
// thousands of filters.
Layout get_cached_layout(Kind kind, double rate) {
  thread_local std::pair<Kind, double> cached_arguments{Kind::kBloom, 0};
  thread_local Layout cached_layout;
  if (cached_arguments != std::pair(kind, rate)) cached_layout = choose_layout(kind, rate);
  cached_arguments = {kind, rate};
  return cached_layout;
}

// The model gives the mean over secrets. One small filter strays from that mean by luck, so it is
// planned for a lower rate; by 100,000 keys luck has evened out.
double margin_for_luck(std::uint64_t capacity) {
  const double spread = 1 / std::sqrt(static_cast<double>(capacity)) - 1 / std::sqrt(1e5);
  return 1.005 + 30 * std::max(spread, 0.0);
}

}  // namespace

LayerShape plan_line_layer(Kind kind, std::uint64_t capacity, double rate) {
  const Layout layout = get_cached_layout(kind, rate / margin_for_luck(capacity));
  const auto lines =
      static_cast<std::uint64_t>(std::ceil(static_cast<double>(capacity) / layout.items_per_line));
  const std::uint64_t shards = std::clamp<std::uint64_t>(
      lines * cells_per_line(kind) / kMinPlaneCells, 1, std::numeric_limits<std::uint32_t>::max());
  return {.kind = kind,
          .capacity = capacity,
          .rate = rate,
          .shards = static_cast<std::uint32_t>(shards),
          .planes = layout.planes,
          .plane_lines = static_cast<std::uint32_t>((lines + shards - 1) / shards),
          .bits_per_line = layout.bits_per_line};
}

bool is_sound_line_shape(const LayerShape& shape) {
  const auto within = [](std::uint64_t value, std::uint64_t most) {
    return value >= 1 && value <= most;
  };
  return within(shape.planes, kMaxLinesPerKey) && within(shape.bits_per_line, kMaxBitsPerLine) &&
         within(shape.plane_lines, 2 * kMinPlaneCells / cells_per_line(shape.kind));
}

}  // namespace bloomgate::filter
