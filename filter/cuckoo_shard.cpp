#include "filter/cuckoo_shard.h"

#include <array>
#include <bit>

namespace bloomgate::filter {
namespace {

struct StoredEntry {
  std::uint64_t fingerprint;
  std::uint64_t bucket;
  /// Zero for a stashed entry.
  std::uint64_t copies;
};

// Without a processor flag, std::popcount() is a library call.
unsigned count_slots(unsigned slots) {
  static_assert(kSlotsPerBucket == 4);
  constexpr std::array<std::uint8_t, 16> kCounts{0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
  return kCounts[slots];
}

}  // namespace

void CuckooShard::set_slot(std::uint32_t bucket, std::uint32_t index, std::uint64_t fingerprint) {
  const std::uint64_t bit = (std::uint64_t{bucket} * kSlotsPerBucket + index) * bits_;
  std::uint64_t word = 0;
  std::memcpy(&word, slots_ + bit / 8, sizeof word);
  word = (word & ~(mask() << bit % 8)) | fingerprint << bit % 8;
  std::memcpy(slots_ + bit / 8, &word, sizeof word);
}

bool CuckooShard::replace(std::uint32_t bucket, std::uint64_t from, std::uint64_t to) {
  const unsigned found = slots_with(bucket, from);
  if (found != 0) set_slot(bucket, static_cast<std::uint32_t>(std::countr_zero(found)), to);
  return found != 0;
}

// Looking at all four neighbours' other buckets at once overlaps their cache misses, and ends a
// walk four times as soon.
bool CuckooShard::move_a_neighbour_out(std::uint32_t bucket, std::uint64_t fingerprint) {
  std::array<std::uint32_t, kSlotsPerBucket> others{};
  for (std::uint32_t index = 0; index < kSlotsPerBucket; ++index) {
    others[index] = positions_->other_bucket(bucket, slot(bucket, index));
    prefetch(others[index]);
  }
  for (std::uint32_t index = 0; index < kSlotsPerBucket; ++index) {
    if (!replace(others[index], 0, slot(bucket, index))) continue;
    set_slot(bucket, index, fingerprint);
    return true;
  }
  return false;
}

void CuckooShard::insert(CuckooEntry entry) {
  // The emptier bucket first: an even load puts relocation off until the table is nearly full.
  // Chosen by index, since a branch would be mispredicted half the time.
  const std::array buckets{entry.bucket, entry.other_bucket};
  const std::array vacant{slots_with(buckets[0], 0), slots_with(buckets[1], 0)};
  const std::size_t emptier = count_slots(vacant[1]) > count_slots(vacant[0]) ? 1 : 0;
  if (vacant[emptier] != 0) {
    const auto index = static_cast<std::uint32_t>(std::countr_zero(vacant[emptier]));
    return set_slot(buckets[emptier], index, entry.fingerprint);
  }
  if (move_a_neighbour_out(entry.other_bucket, entry.fingerprint)) return;
  for (std::uint64_t kick = 0; kick < kMostKicks; ++kick) {
    if (move_a_neighbour_out(entry.bucket, entry.fingerprint)) return;
    const auto index = static_cast<std::uint32_t>(
        scale(stretch({entry.fingerprint, kick}, salt_of(kick)), kSlotsPerBucket));
    const std::uint64_t evicted = slot(entry.bucket, index);
    set_slot(entry.bucket, index, entry.fingerprint);
    entry = {evicted, positions_->other_bucket(entry.bucket, evicted), entry.bucket};
  }
  stash_->push_back({index_, entry});
  ++overflow_->stashed_count;
}

void CuckooShard::remove(const CuckooEntry& entry) {
  if (!replace(entry.bucket, entry.fingerprint, 0) &&
      !replace(entry.other_bucket, entry.fingerprint, 0)) {
    overflow_->stashed_count -= std::erase(*stash_, StashedEntry{index_, entry});
  } else if (overflow_->stashed_count > 0) {
    const auto oldest = std::ranges::find(*stash_, index_, &StashedEntry::shard);
    const CuckooEntry waiting = oldest->entry;
    stash_->erase(oldest);
    --overflow_->stashed_count;
    insert(waiting);
  }
}

std::uint64_t CuckooShard::count_entries() const {
  std::uint64_t count = overflow_->stashed_count;
  for (std::uint32_t bucket = 0; bucket < table_->buckets(); ++bucket) {
    count += kSlotsPerBucket - count_slots(slots_with(bucket, 0));
  }
  return count;
}

std::string CuckooShard::encode_overflow() const {
  std::string bytes;
  ByteWriter out(bytes);
  if (overflow_->stashed_count > 0) {
    for (const auto& [shard, entry] : *stash_) {
      if (shard == index_) out.put(StoredEntry{entry.fingerprint, entry.bucket, 0});
    }
  }
  for (const CuckooCopyTable::Slot& copies : overflow_->copies.slots()) {
    if (copies.count == 0) continue;
    auto bucket = static_cast<std::uint32_t>(copies.lower_bucket);
    if (copies.is_swapped != 0) bucket = positions_->other_bucket(bucket, copies.fingerprint);
    out.put(StoredEntry{copies.fingerprint, bucket, copies.count});
  }
  return bytes;
}

void CuckooShard::decode_overflow(std::string_view bytes) {
  CuckooStash stashed;
  CuckooCopyTable copies;
  ByteReader in(bytes);
  for (std::size_t done = 0; done < bytes.size(); done += sizeof(StoredEntry)) {
    const auto stored = in.get<StoredEntry>();
    if (stored.bucket >= table_->buckets() || stored.fingerprint == 0 ||
        stored.fingerprint > mask()) {
      throw FormatError("a cuckoo shard has an impossible entry");
    }
    const auto bucket = static_cast<std::uint32_t>(stored.bucket);
    const CuckooEntry entry{stored.fingerprint, bucket,
                            positions_->other_bucket(bucket, stored.fingerprint)};
    if (stored.copies == 0) {
      stashed.push_back({index_, entry});
      continue;
    }
    // The entries come in hash order, in which a growing table would take quadratic time.
    if (copies.size() == 0) copies.reserve((bytes.size() - done) / sizeof(StoredEntry));
    copies.find_or_insert(entry).count =
        std::min(stored.copies, CuckooCopyTable::kMaxCount) & CuckooCopyTable::kMaxCount;
  }
  stash_->insert(stash_->end(), stashed.begin(), stashed.end());
  *overflow_ = {stashed.size(), std::move(copies)};
}

}  // namespace bloomgate::filter
