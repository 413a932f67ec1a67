#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "filter/bucket_comparer.h"
#include "filter/cuckoo_copy_table.h"
#include "filter/cuckoo_sizing.h"
#include "filter/positions.h"

// Private to the cuckoo layer.
namespace bloomgate::filter {

/// An entry for which relocation found no slot.
struct StashedEntry {
  std::uint64_t shard;
  CuckooEntry entry;

  friend bool operator==(const StashedEntry&, const StashedEntry&) = default;
};

/// Keeps an insert from failing. Nearly always empty. The shards of a layer share one, so that a
/// single allocation covers the worst case of a batch.
using CuckooStash = std::vector<StashedEntry>;

/// What does not fit a shard's slots.
struct CuckooOverflow {
  /// While this is zero, readers of the shard do not access the stash.
  std::size_t stashed_count = 0;
  /// For entries that were inserted more than once, how many times more. An entry takes one slot
  /// however often it is inserted, so no key can crowd out its neighbours.
  CuckooCopyTable copies;
};

/// A view of one shard: bit-packed buckets of four fingerprints. It takes no locks.
class CuckooShard {
 public:
  CuckooShard(std::uint64_t index, char* slots, CuckooOverflow& overflow, CuckooStash& stash,
              const CuckooShape& table, const CuckooPositions& positions,
              const BucketComparer& comparer)
      : index_(index),
        slots_(slots),
        overflow_(&overflow),
        stash_(&stash),
        table_(&table),
        positions_(&positions),
        comparer_(&comparer),
        bits_(table.fingerprint_bits()) {}

  void prefetch(std::uint32_t bucket) const {
    const char* start = slots_ + std::uint64_t{bucket} * kSlotsPerBucket * bits_ / 8;
    __builtin_prefetch(start);
    // A bucket may reach into the next cache line.
    __builtin_prefetch(start + (kSlotsPerBucket - 1) * bits_ / 8 + 8);
  }

  [[nodiscard]] bool holds(const CuckooEntry& entry) const {
    const unsigned matches = slots_with(entry.bucket, entry.fingerprint) |
                             slots_with(entry.other_bucket, entry.fingerprint);
    if (overflow_->stashed_count == 0) [[likely]] {
      return matches != 0;
    }
    return matches != 0 || std::ranges::count(*stash_, StashedEntry{index_, entry}) > 0;
  }

  /// For an entry that the shard does not hold. What moves where depends on nothing but the
  /// entry and the slots, so a replay ends in the same state. May append one entry to the stash.
  void insert(CuckooEntry entry);
  /// For an entry that it holds. Does not allocate. It ignores `copies`.
  void remove(const CuckooEntry& entry);

  [[nodiscard]] std::uint64_t count_entries() const;
  [[nodiscard]] std::string encode_overflow() const;
  /// Throws FormatError.
  void decode_overflow(std::string_view bytes);

 private:
  [[nodiscard]] std::uint64_t mask() const { return (std::uint64_t{1} << bits_) - 1; }

  /// The slot in the low bits, and what follows it above.
  [[nodiscard]] std::uint64_t word_from(std::uint32_t bucket, std::uint32_t index) const {
    const std::uint64_t bit = (std::uint64_t{bucket} * kSlotsPerBucket + index) * bits_;
    std::uint64_t word = 0;
    std::memcpy(&word, slots_ + bit / 8, sizeof word);
    return word >> bit % 8;
  }

  [[nodiscard]] std::uint64_t slot(std::uint32_t bucket, std::uint32_t index) const {
    return word_from(bucket, index) & mask();
  }

  /// One bit for each slot of the bucket that holds `fingerprint`.
  [[nodiscard]] unsigned slots_with(std::uint32_t bucket, std::uint64_t fingerprint) const {
    if (comparer_->fits()) return comparer_->slots_with(word_from(bucket, 0), fingerprint);
    unsigned found = 0;
    for (std::uint32_t index = 0; index < kSlotsPerBucket; ++index) {
      found |= static_cast<unsigned>(slot(bucket, index) == fingerprint) << index;
    }
    return found;
  }

  void set_slot(std::uint32_t bucket, std::uint32_t index, std::uint64_t fingerprint);
  bool replace(std::uint32_t bucket, std::uint64_t from, std::uint64_t to);
  bool move_a_neighbour_out(std::uint32_t bucket, std::uint64_t fingerprint);

  std::uint64_t index_;
  char* slots_;
  CuckooOverflow* overflow_;
  CuckooStash* stash_;
  const CuckooShape* table_;
  const CuckooPositions* positions_;
  const BucketComparer* comparer_;
  std::uint64_t bits_;
};

}  // namespace bloomgate::filter
