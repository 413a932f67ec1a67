#include "service/net/input_buffer.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace bloomgate::net {
namespace {

// A request that is known to be large gets here in one step, and doubles from here on.
constexpr std::size_t kFirstGrowthBytes = std::size_t{128} << 10;

}  // namespace

InputBuffer::~InputBuffer() { std::free(bytes_); }

void InputBuffer::erase(std::size_t offset, std::size_t count) {
  char* gap = bytes_ + start_ + offset;
  std::memmove(gap, gap + count, end_ - start_ - offset - count);
  end_ -= count;
}

std::span<char> InputBuffer::prepare() {
  const bool was_full = end_ == capacity_;
  if (start_ > 0) {
    std::memmove(bytes_, bytes_ + start_, end_ - start_);
    end_ -= std::exchange(start_, 0);
  }
  const std::size_t expected = std::exchange(expected_, 0);
  if (end_ == capacity_ && end_ > 0) {
    const std::size_t doubled = 2 * capacity_;
    if (!resize(expected > end_ ? std::min(std::max(doubled, kFirstGrowthBytes), expected)
                                : doubled)) {
      resize(capacity_ + kFreeBytes);
    }
  } else if (end_ == 0 || (!was_full && std::max(end_, expected) < kFreeBytes)) {
    if (capacity_ != kFreeBytes) resize(kFreeBytes);
  }
  return {bytes_ + end_, capacity_ - end_};
}

// With realloc, which moves a large block by remapping it, without a second copy in memory.
bool InputBuffer::resize(std::size_t capacity) {
  const std::uint64_t reserved = memory_.bytes();
  if (!memory_.try_resize(capacity - kFreeBytes)) return false;
  void* moved = std::realloc(bytes_, capacity + kPaddingBytes);
  if (moved == nullptr) {
    memory_.resize(reserved);
    return false;
  }
  bytes_ = static_cast<char*>(moved);
  capacity_ = capacity;
  return true;
}

}  // namespace bloomgate::net
