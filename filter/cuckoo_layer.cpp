#include "filter/cuckoo_layer.h"

#include <array>
#include <bit>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include <boost/container/small_vector.hpp>

#include "filter/cuckoo_shard.h"
#include "filter/gate.h"

namespace bloomgate::filter {
namespace {

// Buckets are requested for this many keys before the first is read, so their misses overlap.
constexpr std::size_t kBlock = 128;
// They are requested again this many keys ahead, since a processor may drop requests.
constexpr std::size_t kAhead = 12;

// The stash capacity that may stay allocated after an edit, beyond the entries it had before.
constexpr std::size_t kSpareStashEntries = 8;

// An empty stash keeps this capacity, so that a single insert needs no allocation.
constexpr std::size_t kKeptStashEntries = 1;
// For batches of these sizes, edit() reuses the positions from reserve_edit(). Smaller ones would
// not repay the allocation, and larger ones would take too much memory.
constexpr std::size_t kMinCachedKeys = 16;
constexpr std::size_t kMaxCachedKeys = 65'536;

// Detects repeated hashes. It misses none, and reports a false one about once in 2^32 calls.
class RepeatDetector {
 public:
  explicit RepeatDetector(std::size_t max_count) : tags_(std::bit_ceil(2 * max_count)) {}

  bool test_and_insert(std::uint64_t hash) {
    const auto tag = static_cast<std::uint32_t>(hash >> 32) | 1U;
    for (;; ++hash) {
      std::uint32_t& stored = tags_[hash & (tags_.size() - 1)];
      if (stored == tag) return true;
      if (stored != 0) continue;
      stored = tag;
      return false;
    }
  }

 private:
  boost::container::small_vector<std::uint32_t, 2 * kBlock> tags_;
};

class CuckooLayer final : public Layer {
 public:
  explicit CuckooLayer(const LayerShape& shape)
      : Layer(shape),
        positions_(shape),
        comparer_(shape.cuckoo.fingerprint_bits()),
        overflows_(shape.shards) {}

  [[nodiscard]] std::uint64_t extra_bytes() const override {
    return overflow_entries_ * kMostBytesPerCopy;
  }

  [[nodiscard]] std::uint64_t extra_bytes_for_copy(const Digest& digest) const override {
    return copies_of(digest) > 1 ? 0 : kMostBytesPerCopy;
  }

  [[nodiscard]] std::uint64_t copies_of(const Digest& digest) const override {
    const std::shared_lock lock(gate_);
    const CuckooCopyTable::Slot* copies = find_copies(digest);
    return copies == nullptr ? 1 : 1 + std::uint64_t{copies->count};
  }

  [[nodiscard]] std::uint64_t further_copies() const override { return further_copies_; }

  [[nodiscard]] double estimated_rate() const override { return cuckoo_rate(shape(), items()); }

  [[nodiscard]] std::uint64_t shard_of(const Digest& digest) const override {
    return positions_.shard(digest);
  }

  void find(std::span<const Digest> digests, Answers found, std::uint8_t mark) const override {
    in_blocks(digests, found, kBlock, [&](std::span<const Digest> keys, Answers marks) {
      std::array<Located, kBlock> located;
      locate(keys, located);
      const std::shared_lock lock(gate_);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        fetch(located[std::min(i + kAhead, keys.size() - 1)]);
        if (marks[i] == 0) marks[i] = view(located[i].shard).holds(located[i].entry) ? mark : 0;
      }
    });
  }

  void edit(Edit edit, std::span<const Digest> digests, Answers answers) override {
    in_blocks(digests, answers, kBlock, [&](std::span<const Digest> keys, Answers out) {
      std::array<Located, kBlock> buffer;
      std::span<Located> located = buffer;
      if (cached_keys_.empty()) {
        locate(keys, located);
      } else {
        located = std::span(cached_keys_)
                      .subspan(static_cast<std::size_t>(keys.data() - digests.data()), keys.size());
        for (const Located& key : located) fetch(key);
      }
      const std::scoped_lock lock(gate_);
      Changes changes;
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const Presence presence = knows_presence_ ? Presence{out[i]} : Presence::kUnknown;
        out[i] = edit_one(edit, located[i], presence, changes) ? 1 : 0;
      }
      count_items(changes.items);
      further_copies_ += changes.copies;
      overflow_entries_ += changes.overflow_entries;
    });
  }

  void reserve_edit(Edit edit, std::span<const Digest> digests, Answers answers) override {
    if (edit == Edit::kRemove) return prepare_shrinking(digests);
    reserve_stash(digests.size());
    if (edit == Edit::kInsert) reserve_copies(digests, answers);
  }

  void release_edit(std::span<const Digest> digests) noexcept override {
    knows_presence_ = false;
    cached_keys_ = std::vector<Located>();
    release_stash();
    for (const std::uint64_t shard : std::exchange(shrinking_shards_, {})) {
      const std::scoped_lock lock(gate_);
      overflows_[shard].copies.finish_shrinking();
    }
    for (std::size_t i = 0; i < digests.size() && reserved_slot_count_ > 0; ++i) {
      CuckooCopyTable::Slot* copies = find_copies(digests[i]);
      if (copies == nullptr || copies->count > 0) continue;
      const std::scoped_lock lock(gate_);
      overflows_[shard_of(digests[i])].copies.erase(*copies);
      --reserved_slot_count_;
    }
  }

  ShardState copy_shard(std::uint32_t shard, std::span<char> lines) const override {
    const std::shared_lock lock(gate_);
    std::memcpy(lines.data(), shard_bytes(shard).data(), lines.size());
    return {shard_items(shard), view(shard).encode_overflow()};
  }

  void restore_shard(std::uint32_t shard, const ShardState& state) override {
    view(shard).decode_overflow(state.extra);
    const CuckooOverflow& overflow = overflows_[shard];
    overflow_entries_ += overflow.stashed_count + overflow.copies.size();
    for (const auto& copies : overflow.copies.slots()) further_copies_ += copies.count;
    // Counted, not believed: too low a count would let the table overfill.
    shard_items(shard) = infer_items(shard);
    count_items(shard_items(shard));
  }

  [[nodiscard]] std::uint64_t infer_items(std::uint32_t shard) const override {
    return view(shard).count_entries();
  }

 private:
  struct Located {
    std::uint64_t shard;
    CuckooEntry entry;
  };
  /// Whether the layer will hold a key when edit() reaches it.
  enum class Presence : std::uint8_t { kAbsent = 0, kPresent = 1, kUnknown = 2 };
  /// They wrap around for a fall.
  struct Changes {
    std::uint64_t items = 0;
    std::uint64_t copies = 0;
    std::uint64_t overflow_entries = 0;
  };

  [[nodiscard]] CuckooShard view(std::uint64_t shard) const {
    char* slots = reinterpret_cast<char*>(lines() + shard * shape().plane_lines);
    return {shard, slots, overflows_[shard], stash_, shape().cuckoo, positions_, comparer_};
  }

  [[nodiscard]] CuckooEntry entry_of(const Digest& digest) const {
    const std::uint64_t fingerprint = positions_.fingerprint(digest);
    const std::uint32_t bucket = positions_.bucket(digest);
    return {fingerprint, bucket, positions_.other_bucket(bucket, fingerprint)};
  }

  // Also starts to fetch the buckets, in a loop of its own: see LineLayer::aim().
  void locate(std::span<const Digest> keys, std::span<Located> located) const {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      located[i] = {shard_of(keys[i]), entry_of(keys[i])};
    }
    for (const Located& key : located.first(keys.size())) fetch(key);
  }

  // Unless it is inlined early, GCC takes this for a function without effect and drops its calls.
  [[gnu::always_inline]] void fetch(const Located& key) const {
    view(key.shard).prefetch(key.entry.bucket);
    view(key.shard).prefetch(key.entry.other_bucket);
  }

  [[nodiscard]] CuckooCopyTable::Slot* find_copies(const Digest& digest) const {
    return overflows_[shard_of(digest)].copies.find(entry_of(digest));
  }

  // Any insert may end in the stash. The memory for that worst case is hardly ever touched.
  void reserve_stash(std::size_t insert_count) {
    if (stash_.size() + insert_count <= stash_.capacity()) return;
    if (insert_count > kSpareStashEntries) small_stash_.reserve(stash_.size() + kSpareStashEntries);
    CuckooStash large_stash;
    large_stash.reserve(stash_.size() + insert_count);
    move_stash(large_stash);
  }

  void release_stash() {
    CuckooStash small_stash = std::exchange(small_stash_, {});
    if (stash_.capacity() <= stash_.size() + kKeptStashEntries) return;
    if (stash_.empty()) small_stash = CuckooStash();
    if (stash_.size() <= small_stash.capacity()) move_stash(small_stash);
  }

  // `destination` has the capacity for the stash.
  void move_stash(CuckooStash& destination) {
    destination.assign(stash_.begin(), stash_.end());
    std::unique_lock lock(gate_, std::defer_lock);
    if (!stash_.empty()) lock.lock();
    stash_.swap(destination);
  }

  // Gives a slot in `copies` to each key that is present, or whose entry comes twice in the batch.
  // What it finds out spares edit() the lookups.
  void reserve_copies(std::span<const Digest> digests, Answers presence) {
    const bool caches_keys = digests.size() >= kMinCachedKeys && digests.size() <= kMaxCachedKeys;
    if (caches_keys) cached_keys_.reserve(digests.size());
    knows_presence_ = true;
    RepeatDetector repeats(digests.size());
    in_blocks(digests, presence, kBlock, [&](std::span<const Digest> keys, Answers known) {
      std::array<Located, kBlock> located;
      for (std::size_t i = 0; i < keys.size(); ++i)
        located[i] = {shard_of(keys[i]), entry_of(keys[i])};
      if (caches_keys)
        cached_keys_.insert(cached_keys_.end(), located.data(), located.data() + keys.size());
      std::size_t duplicate_count = 0;
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const Located key = located[i];
        if (Presence{known[i]} == Presence::kAbsent) {
          if (!repeats.test_and_insert(hash_key(key))) continue;
          known[i] = static_cast<std::uint8_t>(Presence::kUnknown);
        }
        overflows_[key.shard].copies.prefetch(key.entry);
        located[duplicate_count++] = key;
      }
      if (duplicate_count > 0) reserve_copy_slots(std::span(located).first(duplicate_count));
    });
  }

  static std::uint64_t hash_key(const Located& key) {
    return stretch({key.entry.fingerprint, key.shard << 32 | key.entry.lower_bucket()}, salt_of(0));
  }

  void reserve_copy_slots(std::span<const Located> keys) {
    const std::scoped_lock lock(gate_);
    for (const Located& key : keys) {
      CuckooCopyTable& copies = overflows_[key.shard].copies;
      const std::size_t size_before = copies.size();
      copies.find_or_insert(key.entry);
      reserved_slot_count_ += copies.size() - size_before;
    }
  }

  // The memory of `copies` is counted by its entries, so it must shrink with them.
  void prepare_shrinking(std::span<const Digest> digests) {
    if (further_copies_ == 0) return;
    std::vector<std::pair<std::uint64_t, const CuckooCopyTable::Slot*>> decrements;
    for (const Digest& digest : digests) {
      if (!overflows_[shard_of(digest)].copies.is_oversized_after(digests.size())) continue;
      if (const auto* copies = find_copies(digest))
        decrements.emplace_back(shard_of(digest), copies);
    }
    std::ranges::sort(decrements);
    std::size_t erase_count = 0;
    for (std::size_t first = 0, end = 0; first < decrements.size(); first = end) {
      const auto [shard, copies] = decrements[first];
      while (end < decrements.size() && decrements[end].second == copies) ++end;
      if (end - first >= copies->count) ++erase_count;
      if (end < decrements.size() && decrements[end].first == shard) continue;
      shrinking_shards_.push_back(shard);
      overflows_[shard].copies.prepare_shrinking(std::exchange(erase_count, 0));
    }
  }

  bool edit_one(Edit edit, const Located& key, Presence presence, Changes& changes) {
    CuckooShard shard = view(key.shard);
    const bool is_present =
        presence == Presence::kUnknown ? shard.holds(key.entry) : presence == Presence::kPresent;
    if (is_present && edit == Edit::kInsert) {
      add_copy(key, changes);
    } else if (is_present ? edit == Edit::kRemove && !remove_copy(key, changes)
                          : edit != Edit::kRemove) {
      const std::size_t& stashed_count = overflows_[key.shard].stashed_count;
      changes.overflow_entries -= stashed_count;
      is_present ? shard.remove(key.entry) : shard.insert(key.entry);
      changes.overflow_entries += stashed_count;
      const std::uint64_t item_change = is_present ? UINT64_MAX : 1;
      shard_items(key.shard) += item_change;
      changes.items += item_change;
    }
    return is_present == (edit == Edit::kRemove);
  }

  void add_copy(const Located& key, Changes& changes) {
    CuckooCopyTable::Slot& copies = overflows_[key.shard].copies.find_or_insert(key.entry);
    if (copies.count == CuckooCopyTable::kMaxCount) return;
    ++changes.copies;
    if (copies.count++ > 0) return;
    ++changes.overflow_entries;
    if (reserved_slot_count_ > 0) --reserved_slot_count_;
  }

  // False if the entry has no duplicate.
  bool remove_copy(const Located& key, Changes& changes) {
    CuckooCopyTable& table = overflows_[key.shard].copies;
    CuckooCopyTable::Slot* copies = table.find(key.entry);
    if (copies == nullptr) return false;
    --changes.copies;
    if (--copies->count > 0) return true;
    table.erase(*copies);
    --changes.overflow_entries;
    return true;
  }

  CuckooPositions positions_;
  BucketComparer comparer_;
  mutable std::vector<CuckooOverflow> overflows_;
  mutable CuckooStash stash_;

  // Empty except between reserve_edit() and release_edit().
  std::vector<Located> cached_keys_;
  CuckooStash small_stash_;
  std::vector<std::uint64_t> shrinking_shards_;
  /// Slots in `copies` whose count is still zero.
  std::size_t reserved_slot_count_ = 0;
  /// The `answers` of edit() hold a Presence for each key.
  bool knows_presence_ = false;

  alignas(kLineBytes) mutable Gate gate_;
  std::atomic<std::uint64_t> overflow_entries_{0};
  std::atomic<std::uint64_t> further_copies_{0};
};

}  // namespace

std::shared_ptr<Layer> make_cuckoo_layer(const LayerShape& shape) {
  return std::make_shared<CuckooLayer>(shape);
}

}  // namespace bloomgate::filter
