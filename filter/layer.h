#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "filter/digest.h"
#include "filter/layer_shape.h"
#include "filter/line_array.h"

namespace bloomgate::filter {

/// One byte for each key of a batch: zero for no.
using Answers = std::span<std::uint8_t>;

/// What to do with a key. The numbers are stored.
enum class Edit : std::uint8_t {
  /// Answers whether the key was absent. Kinds that can remove store a present key once more.
  kInsert = 0,
  kInsertIfAbsent = 1,
  /// Takes out one copy, and answers whether the key was present. Not for Bloom layers.
  kRemove = 2,
};

/// What a shard holds besides its lines.
struct ShardState {
  std::uint64_t items = 0;
  /// In a form of the layer's own.
  std::string extra;
};

/// A filter of fixed size, cut into shards that know nothing of each other. Any number of threads
/// may find, edit and copy at once, and of those that insert one key at most one hears "absent".
class Layer {
 public:
  /// Throws std::bad_alloc.
  static std::shared_ptr<Layer> make(const LayerShape& shape);
  virtual ~Layer() = default;

  [[nodiscard]] const LayerShape& shape() const { return shape_; }
  /// The keys that it can tell apart: inserts that found a key absent, less those gone again.
  [[nodiscard]] std::uint64_t items() const { return items_.load(); }
  [[nodiscard]] std::uint64_t room() const {
    return shape_.capacity - std::min(items(), shape_.capacity);
  }
  /// Memory besides the lines.
  [[nodiscard]] virtual std::uint64_t extra_bytes() const { return 0; }
  /// What inserting this key, which is present, would add to that.
  [[nodiscard]] virtual std::uint64_t extra_bytes_for_copy(const Digest& /*digest*/) const {
    return 0;
  }
  /// For kinds that can remove: how often this key, which is present, seems to be stored.
  [[nodiscard]] virtual std::uint64_t copies_of(const Digest& /*digest*/) const { return 1; }
  /// Inserts beyond the first of each item, where the layer knows them.
  [[nodiscard]] virtual std::uint64_t further_copies() const { return 0; }
  /// Scans no large array.
  [[nodiscard]] virtual double estimated_rate() const = 0;

  [[nodiscard]] virtual std::uint64_t shard_of(const Digest& digest) const = 0;
  /// Starts to fetch what find() and edit() read first for these keys.
  virtual void prefetch(std::span<const Digest> /*digests*/) const {}
  /// Sets `found[i]` to `mark` for each digest that the layer holds. Skips those already marked.
  virtual void find(std::span<const Digest> digests, Answers found, std::uint8_t mark) const = 0;
  /// Edits in the order given, as far as the keys of one shard go, and past capacity too. May
  /// throw std::bad_alloc halfway, unless reserve_edit() came first.
  virtual void edit(Edit edit, std::span<const Digest> digests, Answers answers) = 0;
  /// Allocates all that edit() needs for the same three arguments, and changes no result. For
  /// Edit::kInsert, `answers[i]` must be 1 if the layer holds `digests[i]` and 0 if not, and the
  /// layer uses the array until edit(). Throws std::bad_alloc. No other edit may run from this call
  /// until release_edit().
  virtual void reserve_edit(Edit /*edit*/, std::span<const Digest> /*digests*/,
                            Answers /*answers*/) {}
  /// Frees what is left of that. Required after reserve_edit(), even if it threw or edit() was not
  /// called.
  virtual void release_edit(std::span<const Digest> /*digests*/) noexcept {}

  /// Copies a shard, as it is at one moment, to `lines`, which has shape().shard_bytes().
  virtual ShardState copy_shard(std::uint32_t shard, std::span<char> lines) const = 0;
  /// For loading, before any other use: fill a shard's lines, then restore the rest. That throws
  /// FormatError if `state.extra` makes no sense.
  [[nodiscard]] std::span<char> shard_bytes(std::uint32_t shard) const;
  virtual void restore_shard(std::uint32_t shard, const ShardState& state) = 0;
  /// The number of items that a shard's lines suggest.
  [[nodiscard]] virtual std::uint64_t infer_items(std::uint32_t shard) const = 0;

  // See LineArray.
  void populate() const { lines_.populate(); }
  [[nodiscard]] bool is_populated() const { return lines_.is_populated(); }
  void retire() const { lines_.retire(); }

 protected:
  /// Shards share locks in this many stripes: few enough that a batch takes each for many keys.
  static constexpr std::size_t kStripes = 16;

  explicit Layer(const LayerShape& shape);

  [[nodiscard]] Line* lines() const { return lines_.data(); }
  /// Needs the lock that guards the shard's lines, so that a copied shard's lines and count agree
  /// and replaying the log over a snapshot counts no key twice and misses none.
  [[nodiscard]] std::uint64_t& shard_items(std::uint64_t shard) const {
    // A stripe's counts lie together, so that threads in different stripes share no cache line.
    return shard_items_[shard % kStripes * shards_per_stripe_ + shard / kStripes];
  }
  /// Call with the sum of the changes to shard_items(), which may wrap around for a fall.
  void count_items(std::uint64_t change) { items_ += change; }

  /// Calls `function` with each block of up to `size` digests and their answers.
  template <typename Function>
  static void in_blocks(std::span<const Digest> digests, Answers answers, std::size_t size,
                        Function function) {
    for (std::size_t start = 0; start < digests.size(); start += size) {
      const std::size_t count = std::min(size, digests.size() - start);
      function(digests.subspan(start, count), answers.subspan(start, count));
    }
  }

 private:
  LayerShape shape_;
  LineArray lines_;
  std::uint32_t shards_per_stripe_;
  mutable std::vector<std::uint64_t> shard_items_;
  alignas(kLineBytes) std::atomic<std::uint64_t> items_{0};
};

}  // namespace bloomgate::filter
