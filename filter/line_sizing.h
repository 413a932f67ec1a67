#pragma once

#include <cstdint>

#include "filter/layer_shape.h"

namespace bloomgate::filter {

/// Bits in a Bloom line, or 4-bit counters in a counting one.
constexpr std::uint32_t cells_per_line(Kind kind) {
  return kind == Kind::kCounting ? kLineBits / 4 : kLineBits;
}

/// A Bloom or counting layer that stays at or under `rate` with `capacity` items. It takes the
/// fewest lines a key, and so the fewest cache misses, that keep it close to the textbook size.
LayerShape plan_line_layer(Kind kind, std::uint64_t capacity, double rate);

/// Whether a stored shape is one that such a layer can work with.
bool is_sound_line_shape(const LayerShape& shape);

}  // namespace bloomgate::filter
