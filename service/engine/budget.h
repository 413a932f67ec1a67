#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

namespace bloomgate::engine {

/// A limit on bytes that many threads draw on, through Reservations.
class Budget {
 public:
  explicit Budget(std::uint64_t limit) : limit_(limit) {}

  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t used() const { return used_.load(); }
  [[nodiscard]] std::uint64_t available() const { return limit_ - std::min(limit_, used()); }

  /// Makes freed memory available for an allocation of `bytes`, and may charge the budget for what
  /// it cannot return to the kernel. May block. Returns false if layers that are no longer counted
  /// still occupy that memory. Must neither allocate nor throw.
  using ReclaimHook = std::function<bool(std::uint64_t bytes)>;
  /// No other thread may use the budget meanwhile.
  void set_reclaim_hook(ReclaimHook hook) { reclaim_hook_ = std::move(hook); }
  /// Calls the hook, if there is one.
  bool reclaim_memory(std::uint64_t bytes) const { return !reclaim_hook_ || reclaim_hook_(bytes); }

 private:
  friend class Reservation;

  std::uint64_t limit_;
  std::atomic<std::uint64_t> used_{0};
  ReclaimHook reclaim_hook_;
};

/// One owner's part of a Budget, given back when it is destroyed.
class Reservation {
 public:
  explicit Reservation(Budget& budget) : budget_(&budget) {}
  ~Reservation() { resize(0); }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] const Budget& budget() const { return *budget_; }

  /// False, with nothing changed, if growing to `bytes` would pass the limit.
  [[nodiscard]] bool try_resize(std::uint64_t bytes) {
    std::uint64_t used = budget_->used();
    while (bytes != bytes_) {
      const std::uint64_t wanted = used - bytes_ + bytes;
      if (bytes > bytes_ && wanted > budget_->limit_) return false;
      if (budget_->used_.compare_exchange_weak(used, wanted)) bytes_ = bytes;
    }
    return true;
  }

  /// Like try_resize(), for memory that is about to be allocated: it calls reclaim_memory() first.
  [[nodiscard]] bool try_reclaim_and_resize(std::uint64_t bytes) {
    return (bytes <= bytes_ || budget_->reclaim_memory(bytes - bytes_)) && try_resize(bytes);
  }

  /// May pass the limit: for shrinking, and for memory that is already in use.
  void resize(std::uint64_t bytes) {
    if (bytes != bytes_) budget_->used_ += bytes - bytes_;
    bytes_ = bytes;
  }

 private:
  Budget* budget_;
  std::uint64_t bytes_ = 0;
};

}  // namespace bloomgate::engine
