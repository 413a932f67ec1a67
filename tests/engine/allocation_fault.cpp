#include "tests/engine/allocation_fault.h"

#include <cstdlib>
#include <new>
#include <utility>

#include "service/storage/file_names.h"

namespace bloomgate::test {
namespace {

struct Injection {
  std::uint64_t failing_index = 0;
  bool has_written_wal = false;
  AllocationReport report;
};

thread_local Injection* active_injection = nullptr;

// Sets the thread's injection for a scope. By default, to none.
class InjectionScope {
 public:
  explicit InjectionScope(Injection* injection = nullptr)
      : previous_(std::exchange(active_injection, injection)) {}
  ~InjectionScope() { active_injection = previous_; }
  InjectionScope(const InjectionScope&) = delete;
  InjectionScope& operator=(const InjectionScope&) = delete;

 private:
  Injection* previous_;
};

template <typename Function>
auto run_uncounted(Function function) {
  const InjectionScope scope;
  return function();
}

class UncountedFile final : public storage::File {
 public:
  UncountedFile(std::unique_ptr<storage::File> file, const std::string& name)
      : file_(std::move(file)), is_wal_(storage::parse_segment_name(name).has_value()) {}

  std::size_t read(std::uint64_t offset, std::span<char> buffer) override {
    return run_uncounted([&] { return file_->read(offset, buffer); });
  }
  void write(std::uint64_t offset, std::span<const std::string_view> pieces) override {
    run_uncounted([&] { file_->write(offset, pieces); });
    if (is_wal_ && active_injection != nullptr) active_injection->has_written_wal = true;
  }
  void truncate(std::uint64_t size) override {
    run_uncounted([&] { file_->truncate(size); });
  }
  void sync() override {
    run_uncounted([&] { file_->sync(); });
  }
  void evict(std::uint64_t offset, std::uint64_t size) override {
    run_uncounted([&] { file_->evict(offset, size); });
  }

 private:
  std::unique_ptr<storage::File> file_;
  bool is_wal_;
};

[[maybe_unused]] void* allocate(std::size_t bytes, std::size_t alignment) {
  if (Injection* injection = active_injection) {
    AllocationReport& report = injection->report;
    if (injection->has_written_wal) ++report.count_after_wal_write;
    if (alignment > alignof(std::max_align_t)) ++report.aligned_count;
    if (report.allocation_count++ == injection->failing_index) throw std::bad_alloc();
  }
  void* block = nullptr;
  if (::posix_memalign(&block, alignment, bytes) != 0) throw std::bad_alloc();
  return block;
}

}  // namespace

AllocationReport run_with_allocation_fault(std::uint64_t failing_index,
                                           const std::function<void()>& operation) {
  Injection injection{.failing_index = failing_index};
  const InjectionScope scope(&injection);
  try {
    operation();
  } catch (const std::bad_alloc&) {
    injection.report.has_thrown = true;
  }
  return injection.report;
}

std::vector<std::string> UncountedDisk::list() {
  return run_uncounted([&] { return disk_.list(); });
}

std::unique_ptr<storage::File> UncountedDisk::open(const std::string& name) {
  const InjectionScope scope;
  std::unique_ptr<storage::File> file = disk_.open(name);
  return file ? std::make_unique<UncountedFile>(std::move(file), name) : nullptr;
}

std::optional<std::string> UncountedDisk::read_whole(const std::string& name) {
  return run_uncounted([&] { return disk_.read_whole(name); });
}

std::unique_ptr<storage::File> UncountedDisk::create(const std::string& name) {
  return run_uncounted([&] { return std::make_unique<UncountedFile>(disk_.create(name), name); });
}

void UncountedDisk::rename(const std::string& from, const std::string& to) {
  run_uncounted([&] { disk_.rename(from, to); });
}

void UncountedDisk::remove(const std::string& name) {
  run_uncounted([&] { disk_.remove(name); });
}

void UncountedDisk::sync() {
  run_uncounted([&] { disk_.sync(); });
}

std::uint64_t UncountedDisk::free_bytes() {
  return run_uncounted([&] { return disk_.free_bytes(); });
}

}  // namespace bloomgate::test

#if !BLOOMGATE_SANITIZED
// The standard library's array and nothrow forms call these.
void* operator new(std::size_t bytes) {
  return bloomgate::test::allocate(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return bloomgate::test::allocate(bytes, static_cast<std::size_t>(alignment));
}
// Not inlined, or GCC warns that free() does not match operator new.
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
#endif
