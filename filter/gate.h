#pragma once

#include <pthread.h>

#include <chrono>
#include <ctime>

#if defined(__SANITIZE_THREAD__)
#define BLOOMGATE_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define BLOOMGATE_THREAD_SANITIZER
#endif
#endif

namespace bloomgate::filter {

/// A shared mutex that lets a waiting writer in first. With std::shared_mutex, overlapping readers
/// could keep it out for ever.
class Gate {
 public:
  Gate() = default;
  ~Gate() { ::pthread_rwlock_destroy(&lock_); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void lock() { ::pthread_rwlock_wrlock(&lock_); }
  bool try_lock_for(std::chrono::nanoseconds patience) {
    if (::pthread_rwlock_trywrlock(&lock_) == 0) return true;
#ifdef BLOOMGATE_THREAD_SANITIZER
    // ThreadSanitizer does not intercept pthread_rwlock_clockwrlock().
    const std::timespec deadline = to_timespec(std::chrono::system_clock::now() + patience);
    return ::pthread_rwlock_timedwrlock(&lock_, &deadline) == 0;
#else
    const std::timespec deadline = to_timespec(std::chrono::steady_clock::now() + patience);
    return ::pthread_rwlock_clockwrlock(&lock_, CLOCK_MONOTONIC, &deadline) == 0;
#endif
  }
  void unlock() { ::pthread_rwlock_unlock(&lock_); }
  void lock_shared() { ::pthread_rwlock_rdlock(&lock_); }
  bool try_lock_shared() { return ::pthread_rwlock_tryrdlock(&lock_) == 0; }
  void unlock_shared() { unlock(); }

 private:
  template <typename TimePoint>
  static std::timespec to_timespec(TimePoint time) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    return {seconds.time_since_epoch().count(), std::chrono::nanoseconds(time - seconds).count()};
  }

  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
};

}  // namespace bloomgate::filter
