#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "service/engine/budget.h"

namespace bloomgate::net {

/// Bytes received on one connection and not yet handled, in one piece. It grows as bytes arrive,
/// not as they are announced, so a sender pays for the budget that it holds.
class InputBuffer {
 public:
  /// Not counted against the budget, so small requests are served whatever others hold.
  static constexpr std::size_t kFreeBytes = std::size_t{16} << 10;
  /// This many bytes past the end of the data may be read, as simdjson does.
  static constexpr std::size_t kPaddingBytes = 64;

  explicit InputBuffer(engine::Budget& budget) : memory_(budget) {}
  ~InputBuffer();
  InputBuffer(const InputBuffer&) = delete;
  InputBuffer& operator=(const InputBuffer&) = delete;

  /// Stays where it is until the next prepare().
  [[nodiscard]] std::span<char> data() const { return {bytes_ + start_, end_ - start_}; }
  [[nodiscard]] std::string_view view() const { return {bytes_ + start_, end_ - start_}; }
  [[nodiscard]] bool empty() const { return start_ == end_; }
  void consume(std::size_t count) { start_ += count; }
  /// Closes up `count` bytes in the middle of the data.
  void erase(std::size_t offset, std::size_t count);

  /// Says how long the data must get before it can be handled, or may be expected to.
  void expect(std::size_t total) { expected_ = total; }
  /// The most data that the buffer could hold if it had the budget to itself.
  [[nodiscard]] std::size_t largest() const { return kFreeBytes + memory_.budget().limit(); }

  /// Room to receive into; empty if the budget or the system has none. Then commit() what came.
  std::span<char> prepare();
  void commit(std::size_t count) { end_ += count; }

 private:
  bool resize(std::size_t capacity);

  engine::Reservation memory_;
  char* bytes_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  std::size_t expected_ = 0;
};

}  // namespace bloomgate::net
