#include "filter/line_array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <span>

namespace bloomgate::filter {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
// A smaller array is not worth a system call: it is zeroed at once, and freed like any object.
constexpr std::size_t kMinPagedBytes = std::size_t{64} << 10;
constexpr std::align_val_t kAlignment{alignof(Line)};

std::atomic<std::uint64_t> mapping_count{0};
std::atomic<std::uint64_t> mapped_bytes{0};
std::atomic<std::uint64_t> unpopulated_bytes{0};
std::atomic<std::uint64_t> retired_bytes{0};

std::size_t get_page_size() { return static_cast<std::size_t>(::getpagesize()); }

std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

// mmap aligns to small pages only: map a huge page too much, and give back both ends.
void* map_aligned(std::size_t bytes) {
  const std::size_t kept = round_up(bytes, get_page_size());
  void* mapped = ::mmap(nullptr, kept + kHugePageBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<std::uintptr_t>(mapped);
  const std::size_t before = round_up(address, kHugePageBytes) - address;
  char* start = static_cast<char*>(mapped) + before;
  if (before > 0) ::munmap(mapped, before);
  ::munmap(start + kept, kHugePageBytes - before);
  ::madvise(start, kept, MADV_HUGEPAGE);
  return start;
}

// The pages that lie entirely within the block.
std::span<char> get_inner_pages(void* block, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const std::size_t page_size = get_page_size();
  const std::size_t offset = std::min(round_up(address, page_size) - address, bytes);
  return {static_cast<char*>(block) + offset, (bytes - offset) / page_size * page_size};
}

// Returns the pages to the kernel, after which they read as zeros. Fails for locked memory.
bool discard_pages(std::span<char> pages) {
  return ::madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0;
}

void* allocate_zeroed(std::size_t bytes) {
  char* block = static_cast<char*>(::operator new(bytes, kAlignment));
  if (bytes >= kMinPagedBytes) {
    if (const std::span<char> pages = get_inner_pages(block, bytes); discard_pages(pages)) {
      std::fill(block, pages.data(), '\0');
      std::fill(pages.data() + pages.size(), block + bytes, '\0');
      return block;
    }
  }
  return std::memset(block, 0, bytes);
}

}  // namespace

LineMemory get_line_memory() { return {mapped_bytes, unpopulated_bytes, retired_bytes}; }

LineArray::LineArray(std::uint64_t lines)
    : bytes_(lines * sizeof(Line)),
      is_mapped_(bytes_ >= kHugePageBytes && mapping_count < kMaxMappings),
      is_populated_(bytes_ < kMinPagedBytes) {
  lines_ = static_cast<Line*>(is_mapped_ ? map_aligned(bytes_) : allocate_zeroed(bytes_));
  if (!is_populated_) unpopulated_bytes += bytes_;
  if (!is_mapped_) return;
  ++mapping_count;
  mapped_bytes += bytes_;
}

LineArray::~LineArray() {
  if (is_mapped_) {
    ::munmap(lines_, bytes_);
    mapped_bytes -= bytes_;
    --mapping_count;
  } else {
    // The allocator would keep the pages resident.
    if (bytes_ >= kMinPagedBytes) discard_pages(get_inner_pages(lines_, bytes_));
    ::operator delete(lines_, kAlignment);
  }
  if (!is_populated_) unpopulated_bytes -= bytes_;
  if (is_retired_) retired_bytes -= bytes_;
}

void LineArray::populate() const {
  if (is_populated_.exchange(true)) return;
  const std::span<char> pages = get_inner_pages(lines_, bytes_);
  // In pieces, because each call keeps other threads from mapping memory. Kernels before 5.14
  // refuse the advice, and then pages fault on first use.
  for (std::size_t done = 0; done < pages.size() && !is_retired_; done += kHugePageBytes) {
    ::madvise(&pages[done], std::min(kHugePageBytes, pages.size() - done), MADV_POPULATE_WRITE);
  }
  unpopulated_bytes -= bytes_;
}

void LineArray::retire() const {
  if (!is_retired_.exchange(true)) retired_bytes += bytes_;
}

}  // namespace bloomgate::filter
