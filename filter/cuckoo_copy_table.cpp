#include "filter/cuckoo_copy_table.h"

#include <utility>

namespace bloomgate::filter {

// A load of 44%: the table grows at 75%, and shrinks below the 29% that kMostBytesPerCopy covers.
std::vector<CuckooCopyTable::Slot> CuckooCopyTable::make_slots(std::size_t entry_count) {
  return std::vector<Slot>(entry_count * 9 / 4 + 1);
}

void CuckooCopyTable::rehash(std::vector<Slot> empty_slots) noexcept {
  const std::vector<Slot> old_slots = std::exchange(slots_, std::move(empty_slots));
  for (const Slot& slot : old_slots) {
    if (slot.fingerprint != 0) probe(slot.fingerprint, slot.lower_bucket) = slot;
  }
}

// Backward-shift deletion, which leaves no tombstone.
void CuckooCopyTable::erase(Slot& slot) noexcept {
  if (--size_ == 0) {
    slots_ = std::vector<Slot>();
    return;
  }
  const auto get_distance = [this](std::size_t from, std::size_t to) {
    return to >= from ? to - from : to + slots_.size() - from;
  };
  auto hole = static_cast<std::size_t>(&slot - slots_.data());
  for (std::size_t index = get_next_index(hole); slots_[index].fingerprint != 0;
       index = get_next_index(index)) {
    const std::size_t home = get_home_index(slots_[index].fingerprint, slots_[index].lower_bucket);
    if (get_distance(home, index) < get_distance(hole, index)) continue;
    slots_[hole] = slots_[index];
    hole = index;
  }
  slots_[hole] = {};
}

void CuckooCopyTable::prepare_shrinking(std::size_t erase_count) {
  if (erase_count < size_ && is_oversized_after(erase_count)) {
    smaller_slots_ = make_slots(size_ - erase_count);
  }
}

void CuckooCopyTable::finish_shrinking() noexcept {
  std::vector<Slot> smaller_slots = std::exchange(smaller_slots_, {});
  if (size_ > 0 && size_ * 2 < smaller_slots.size()) rehash(std::move(smaller_slots));
}

}  // namespace bloomgate::filter
