#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace bloomgate::bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Returns the result of a system call. If it is negative, throws errno, described by `what`.
int checked(int result, std::string_view what);

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

// A new private folder under $TMPDIR, removed with its contents on destruction.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool in_memory() const;

 private:
  std::filesystem::path path_;
};

// The file's contents; empty if it cannot be read.
std::string read_file(const std::filesystem::path& path);

struct Cores {
  unsigned server;
  unsigned client;
};

// The first two cores that this process may use. Throws if there is only one.
Cores first_two_cores();

// Confines the caller, and the threads that it starts later, to `core`. Negative on failure.
int pin_to(unsigned core);

// Processor time that the calling thread has used, in the kernel too.
Seconds thread_cpu_time();

// Makes the signals that would end the program set a flag instead, and throw_if_interrupted() turns
// the flag into an exception. That way destructors remove gigabytes of data after Ctrl-C too.
void catch_interrupts();
bool interrupted();
void throw_if_interrupted();

// Sleeps, then calls throw_if_interrupted().
void pause_for(std::chrono::milliseconds time);

}  // namespace bloomgate::bench
