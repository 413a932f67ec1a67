// The pages and the mappings behind arrays of lines.
#include "filter/line_array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <iterator>
#include <optional>

#include "tests/filter/support.h"

namespace bloomgate::filter {
namespace {

// Of the pages that lie entirely within the range. Unmapped pages are not resident.
std::uint64_t count_resident_bytes(Line* lines, std::uint64_t bytes) {
  const auto page_size = static_cast<std::uint64_t>(::getpagesize());
  const std::uint64_t offset = -reinterpret_cast<std::uintptr_t>(lines) % page_size;
  std::uint64_t resident_bytes = 0;
  for (std::uint64_t at = offset; at + page_size <= bytes; at += page_size) {
    unsigned char flags = 0;
    ::mincore(lines + at / sizeof(Line), page_size, &flags);
    resident_bytes += (flags & 1U) * page_size;
  }
  return resident_bytes;
}

std::ptrdiff_t count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST(LineArray, IsZeroedWhereAnotherHasBeen) {
  for (const std::uint64_t count : {1U, 1023U, 1024U, 1025U, 20'000U, 40'000U}) {
    for (int round = 0; round < 4; ++round) {
      const LineArray array(count);
      for (Line& line : std::span(array.data(), count)) {
        ASSERT_EQ(line.words, Line().words) << count;
        line.words.fill(UINT64_MAX);
      }
    }
  }
}

TEST(LineArray, ReturnsItsPagesWhenDestroyed) {
  if (BLOOMGATE_SANITIZED) GTEST_SKIP() << "the sanitizer has its own allocator";
  for (const std::uint64_t count : {1500U, 20'000U, 40'000U}) {
    std::optional<LineArray> array(std::in_place, count);
    // Keeps the allocator from shrinking the heap.
    const LineArray neighbor(count);
    Line* const lines = array->data();
    for (Line& line : std::span(lines, count)) line.words.fill(1);
    EXPECT_GT(count_resident_bytes(lines, count * sizeof(Line)), 0U);
    array.reset();
    // The allocator writes its header to the first page.
    EXPECT_EQ(count_resident_bytes(lines + 1, (count - 1) * sizeof(Line)), 0U) << count;
  }
}

TEST(LineArray, TakesABoundedNumberOfMappings) {
  if (BLOOMGATE_SANITIZED) GTEST_SKIP() << "the sanitizer has its own allocator";
  const std::ptrdiff_t count_before = count_mappings();
  std::deque<LineArray> arrays;
  while (arrays.size() < LineArray::kMaxMappings + 2000) arrays.emplace_back(33'000);
  EXPECT_LT(count_mappings() - count_before, LineArray::kMaxMappings + 200);
}

}  // namespace
}  // namespace bloomgate::filter
