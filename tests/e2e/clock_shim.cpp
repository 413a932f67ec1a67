// Preloaded into the server, this adds offsets to std::chrono::system_clock and CLOCK_BOOTTIME; see
// clocks.py. The clocks of timeouts are left alone: CLOCK_MONOTONIC, and CLOCK_REALTIME as the NATS
// client reads it. libfaketime would move those too.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

// One aligned word, so that the test changes both offsets at once.
struct alignas(std::int64_t) Offsets {
  std::int32_t wall_seconds;
  std::int32_t boottime_seconds;
};

Offsets* shared_offsets = nullptr;

[[gnu::constructor]] void map_offsets() {
  const char* path = std::getenv("CLOCK_OFFSETS_FILE");
  const int descriptor = path == nullptr ? -1 : ::open(path, O_RDONLY);
  void* mapping = ::mmap(nullptr, sizeof(Offsets), PROT_READ, MAP_SHARED, descriptor, 0);
  if (mapping == MAP_FAILED) std::abort();
  ::close(descriptor);
  shared_offsets = static_cast<Offsets*>(mapping);
}

Offsets load_offsets() {
  Offsets offsets{};
  if (shared_offsets != nullptr) __atomic_load(shared_offsets, &offsets, __ATOMIC_SEQ_CST);
  return offsets;
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock_id, timespec* time) noexcept {
  if (::syscall(SYS_clock_gettime, clock_id, time) != 0) return -1;
  if (clock_id == CLOCK_BOOTTIME) time->tv_sec += load_offsets().boottime_seconds;
  return 0;
}

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);
  return time_point(seconds(time.tv_sec + load_offsets().wall_seconds) + nanoseconds(time.tv_nsec));
}
