#pragma once

#include <memory>

#include "filter/layer.h"

namespace bloomgate::filter {

/// A Bloom layer whose cells are 4-bit counters, so that keys can be removed. A counter that has
/// reached 15 no longer knows its count and stays there: that costs false positives, never keys.
std::shared_ptr<Layer> make_counting_layer(const LayerShape& shape);

}  // namespace bloomgate::filter
