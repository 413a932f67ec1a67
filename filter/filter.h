#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "filter/layer.h"

namespace bloomgate::filter {

inline constexpr std::size_t kMaxLayers = 64;

/// A stack of layers of one kind, whose rates sum to at most one target. A key is present if any
/// layer has it.
///
/// Copies share their layers. To grow a filter that other threads read, append to a copy and
/// publish that: whoever holds the old one keeps its layers alive.
class Filter {
 public:
  Filter() = default;
  explicit Filter(double target_rate, Kind kind = Kind::kBloom)
      : target_rate_(target_rate), kind_(kind) {}

  [[nodiscard]] double target_rate() const { return target_rate_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  /// Oldest first.
  [[nodiscard]] std::span<const std::shared_ptr<Layer>> layers() const { return layers_; }
  [[nodiscard]] std::uint64_t items() const;
  [[nodiscard]] std::uint64_t capacity() const;
  /// How many more items the layers take before each is at its capacity.
  [[nodiscard]] std::uint64_t room() const;
  [[nodiscard]] std::uint64_t bytes() const;
  /// The part of bytes() that is set aside for copies and not yet used. Nobody may edit meanwhile.
  [[nodiscard]] std::uint64_t spare_bytes() const;
  [[nodiscard]] bool is_overfilled() const;
  /// Whether no layer needs Layer::populate().
  [[nodiscard]] bool is_populated() const;
  [[nodiscard]] double estimated_rate() const;

  /// How many of the layers have expired by `now`. They are always the oldest.
  [[nodiscard]] std::size_t expired_layers(Time now) const;
  /// Without the oldest `count` layers.
  [[nodiscard]] Filter without_oldest(std::size_t count) const;
  /// The same layers under another target.
  [[nodiscard]] Filter with_target(double target_rate) const;

  /// Sets `holders[i]` to one more than the index of the newest layer that holds `digests[i]`, or
  /// to zero. Layers that have expired by `now` hold nothing.
  ///
  /// In a cuckoo filter that layer is the longest match: the one to insert a copy into, and the
  /// only one that the key can be removed from without taking another key's place.
  void find(std::span<const Digest> digests, Answers holders, Time now = {}) const;

  [[nodiscard]] std::uint64_t copies_of(const Digest& digest) const;
  [[nodiscard]] std::uint64_t further_copies() const;

  /// The first layer. It leaves more of the target to later ones if the filter `will_grow`.
  [[nodiscard]] LayerShape plan_first_layer(std::uint64_t capacity, bool will_grow) const;
  /// A further layer of at least `capacity`, within what the present ones have left of the target.
  /// Not for counting filters, where a remove could not tell which layer owns a key.
  [[nodiscard]] LayerShape plan_next_layer(std::uint64_t capacity) const;
  /// The capacity that a full filter should add.
  [[nodiscard]] std::uint64_t growth_step() const;

  /// Throws std::bad_alloc.
  Layer& append(const LayerShape& shape) { return append(Layer::make(shape)); }
  Layer& append(std::shared_ptr<Layer> layer) { return *layers_.emplace_back(std::move(layer)); }

 private:
  [[nodiscard]] LayerShape plan(std::uint64_t capacity, double rate) const;

  double target_rate_ = 0;
  Kind kind_ = Kind::kBloom;
  std::vector<std::shared_ptr<Layer>> layers_;
};

}  // namespace bloomgate::filter
