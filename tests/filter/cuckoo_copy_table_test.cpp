// The table that counts the duplicates of a cuckoo shard, against std::map.
#include "filter/cuckoo_copy_table.h"

#include <map>
#include <random>

#include <gtest/gtest.h>

namespace bloomgate::filter {
namespace {

CuckooEntry make_entry(std::uint32_t number) { return {1 + number / 7, number % 7, 100}; }

TEST(CuckooCopyTable, KeepsItsEntriesWithinTheCountedMemory) {
  std::mt19937 random(1);
  CuckooCopyTable table;
  std::map<std::uint32_t, std::uint16_t> expected;
  for (int step = 0; step < 20'000; ++step) {
    const auto number = static_cast<std::uint32_t>(random() % 200);
    CuckooCopyTable::Slot* slot = table.find(make_entry(number));
    ASSERT_EQ(slot != nullptr ? slot->count : 0, expected.contains(number) ? expected[number] : 0);
    // Alternates between filling the table and nearly emptying it.
    if (random() % 100 < (step / 1000 % 2 == 0 ? 80U : 1U)) {
      table.find_or_insert(make_entry(number)).count = ++expected[number];
    } else if (slot != nullptr) {
      table.prepare_shrinking(1);
      table.erase(*slot);
      table.finish_shrinking();
      expected.erase(number);
    }
    ASSERT_EQ(table.size(), expected.size());
    ASSERT_LE(table.slots().size_bytes(), expected.size() * kMostBytesPerCopy);
  }
}

}  // namespace
}  // namespace bloomgate::filter
