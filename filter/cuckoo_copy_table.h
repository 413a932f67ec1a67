#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "filter/positions.h"

// Private to the cuckoo layer.
namespace bloomgate::filter {

/// All that a shard knows of a key. Keys with the same entry are one key to it.
struct CuckooEntry {
  std::uint64_t fingerprint;
  std::uint32_t bucket;
  std::uint32_t other_bucket;

  [[nodiscard]] std::uint32_t lower_bucket() const { return std::min(bucket, other_bucket); }
  friend bool operator==(const CuckooEntry& a, const CuckooEntry& b) {
    return a.fingerprint == b.fingerprint && a.lower_bucket() == b.lower_bucket();
  }
};

/// Counts the duplicates of one shard's entries, in at most kMostBytesPerCopy for each entry. It is
/// a linear-probing hash table, since a library's may rehash at any insert after an erase, and can
/// shrink only by allocating.
class CuckooCopyTable {
 public:
  static constexpr std::uint64_t kMaxCount = (std::uint64_t{1} << 48) - 1;

  struct Slot {
    /// Zero in an empty slot.
    std::uint64_t fingerprint;
    /// A shard has at most 2^15 buckets: see is_sound_cuckoo_shape().
    std::uint64_t lower_bucket : 15;
    /// The entry was inserted with its other bucket as `bucket`. An image keeps that.
    std::uint64_t is_swapped : 1;
    /// Zero in a slot that is empty, or only reserved for its entry.
    std::uint64_t count : 48;
  };

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const Slot> slots() const { return slots_; }

  /// Starts to fetch the slot at which a lookup of `entry` begins.
  [[gnu::always_inline]] void prefetch(const CuckooEntry& entry) const {
    __builtin_prefetch(slots_.data() + get_home_index(entry.fingerprint, entry.lower_bucket()));
  }

  /// Null if `entry` has no slot. Valid until the next insert or erase.
  [[nodiscard]] Slot* find(const CuckooEntry& entry) {
    if (size_ == 0) return nullptr;
    Slot& slot = probe(entry.fingerprint, entry.lower_bucket());
    return slot.fingerprint == 0 ? nullptr : &slot;
  }

  /// A new slot has a count of zero, and only a new slot can allocate. Throws std::bad_alloc.
  Slot& find_or_insert(const CuckooEntry& entry) {
    if (Slot* found = find(entry)) return *found;
    reserve(size_ + 1);
    ++size_;
    Slot& slot = probe(entry.fingerprint, entry.lower_bucket());
    slot = {entry.fingerprint, entry.lower_bucket() & 0x7fffU, entry.bucket > entry.other_bucket,
            0};
    return slot;
  }

  /// Allocates for `entry_count` entries in all. Throws std::bad_alloc.
  void reserve(std::size_t entry_count) {
    if (entry_count * 4 > slots_.size() * 3) rehash(make_slots(entry_count));
  }

  void erase(Slot& slot) noexcept;

  [[nodiscard]] bool is_oversized_after(std::size_t erase_count) const {
    return slots_.size() * sizeof(Slot) >
           (size_ - std::min(size_, erase_count)) * kMostBytesPerCopy;
  }
  /// If the table will be too large after `erase_count` erases, allocates a smaller array now, to
  /// which finish_shrinking() moves the entries if they fit. Throws std::bad_alloc.
  void prepare_shrinking(std::size_t erase_count);
  void finish_shrinking() noexcept;

 private:
  static std::vector<Slot> make_slots(std::size_t entry_count);

  [[nodiscard]] std::size_t get_home_index(std::uint64_t fingerprint, std::uint64_t bucket) const {
    return scale(stretch({fingerprint, bucket}, salt_of(0)), slots_.size());
  }
  [[nodiscard]] std::size_t get_next_index(std::size_t index) const {
    return index + 1 == slots_.size() ? 0 : index + 1;
  }

  /// The entry's slot, or else the empty slot that it would take.
  Slot& probe(std::uint64_t fingerprint, std::uint64_t bucket) {
    for (std::size_t index = get_home_index(fingerprint, bucket);; index = get_next_index(index)) {
      Slot& slot = slots_[index];
      if (slot.fingerprint == 0) return slot;
      if (slot.fingerprint == fingerprint && slot.lower_bucket == bucket) return slot;
    }
  }

  void rehash(std::vector<Slot> empty_slots) noexcept;

  std::vector<Slot> slots_;
  std::vector<Slot> smaller_slots_;
  std::size_t size_ = 0;
};

}  // namespace bloomgate::filter
