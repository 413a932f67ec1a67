#pragma once

#include <memory>

#include "filter/layer.h"

namespace bloomgate::filter {

/// A layer that keeps a fingerprint of each key in one of two buckets.
///
/// An insert may move fingerprints between buckets, and a find that looked in between would miss
/// them. So finds share a lock that edits take alone, each for a few microseconds at a time.
std::shared_ptr<Layer> make_cuckoo_layer(const LayerShape& shape);

}  // namespace bloomgate::filter
