#pragma once

#include <cstdint>

#include "filter/layer_shape.h"

namespace bloomgate::filter {

inline constexpr std::uint32_t kSlotsPerBucket = 4;
/// Relocations before an entry is given up on and kept beside the table.
inline constexpr std::uint64_t kMostKicks = 500;

/// The first layer of a cuckoo filter: 95% full at `capacity`, with the shortest fingerprints that
/// keep `rate`.
LayerShape plan_cuckoo_layer(std::uint64_t capacity, double rate);

/// A layer for at least `capacity` keys that refines `previous`: keys that it cannot tell apart,
/// `previous` cannot either. So it is as large as `previous`, times a power of two.
LayerShape refine_cuckoo_layer(const LayerShape& previous, std::uint64_t capacity, double rate);
bool refines(const LayerShape& next, const LayerShape& previous);

/// The false-positive rate of a layer with this many items.
double cuckoo_rate(const LayerShape& shape, std::uint64_t items);

/// Whether a stored shape is one that a cuckoo layer can work with.
bool is_sound_cuckoo_shape(const LayerShape& shape);

}  // namespace bloomgate::filter
