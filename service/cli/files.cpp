#include "service/cli/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "config/values.h"

namespace bloomgate::cli {
namespace {

constexpr int kPipeBytes = 1 << 20;

[[noreturn]] void fail(const char* verb, const std::string& name, int error = errno) {
  throw std::system_error(error, std::generic_category(),
                          std::string("cannot ") + verb + " " + name);
}

// After a failed call: whether to repeat it. A descriptor may be inherited in non-blocking mode.
bool wait_to_repeat(int descriptor, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd entry{.fd = descriptor, .events = event};
  ::poll(&entry, 1, -1);
  return true;
}

bool names_standard_output(const std::string& path) { return path == "-" || path == "/dev/stdout"; }

}  // namespace

std::error_code write_all(int descriptor, std::string_view& bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (!wait_to_repeat(descriptor, POLLOUT)) {
      return {errno, std::generic_category()};
    }
  }
  return {};
}

InputFile::InputFile(const std::string& path)
    : name_(path == "-" ? "standard input" : config::quote(path)),
      descriptor_(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY)) {
  struct stat status{};
  if (descriptor_ < 0 || ::fstat(descriptor_, &status) != 0) fail("read", name_);
  if (S_ISDIR(status.st_mode)) {
    ::close(descriptor_);
    fail("read", name_, EISDIR);
  }
  if (S_ISREG(status.st_mode)) {
    size_ = std::max<off_t>(status.st_size - ::lseek(descriptor_, 0, SEEK_CUR), 0);
  } else if (S_ISFIFO(status.st_mode)) {
    // So that the writer can get a whole batch ahead.
    ::fcntl(descriptor_, F_SETPIPE_SZ, kPipeBytes);
  }
}

InputFile::~InputFile() { ::close(descriptor_); }

bool InputFile::is_terminal() const { return ::isatty(descriptor_) == 1; }

bool InputFile::wait(std::chrono::milliseconds patience) const {
  pollfd entry{.fd = descriptor_, .events = POLLIN};
  return ::poll(&entry, 1, static_cast<int>(patience.count())) > 0;
}

std::string_view InputFile::read(std::span<char> buffer) {
  for (;;) {
    const ssize_t bytes = ::read(descriptor_, buffer.data(), buffer.size());
    if (bytes >= 0) return {buffer.data(), static_cast<std::size_t>(bytes)};
    if (!wait_to_repeat(descriptor_, POLLIN)) fail("read", name_);
  }
}

std::string_view InputFile::peek(std::span<char> buffer) const {
  const ssize_t bytes =
      ::pread(descriptor_, buffer.data(), buffer.size(), ::lseek(descriptor_, 0, SEEK_CUR));
  if (bytes < 0) fail("read", name_);
  return {buffer.data(), static_cast<std::size_t>(bytes)};
}

PrivateOutput::PrivateOutput(const std::string& path) : name_(config::quote(path)) {
  if (names_standard_output(path)) {
    name_ = "standard output";
    descriptor_ = STDOUT_FILENO;
  } else if (is_other(std::filesystem::status(path)) || std::filesystem::is_directory(path)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY);
  } else {
    // A link stays a link, and the draft lies on the file system of its target.
    target_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
    draft_ = target_.parent_path() / ".bloomgate-XXXXXX";
    descriptor_ = ::mkstemp(draft_.data());
  }
  if (descriptor_ < 0) fail("write", name_);
}

PrivateOutput::~PrivateOutput() {
  if (!is_standard_output()) ::close(descriptor_);
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

bool PrivateOutput::is_terminal() const { return ::isatty(descriptor_) == 1; }

bool PrivateOutput::is_standard_output() const { return descriptor_ == STDOUT_FILENO; }

void PrivateOutput::write(std::string_view bytes) {
  if (const std::error_code error = write_all(descriptor_, bytes)) {
    fail("write", name_, error.value());
  }
}

void PrivateOutput::commit() {
  if (draft_.empty()) return;
  if (::fsync(descriptor_) != 0 || ::rename(draft_.c_str(), target_.c_str()) != 0) {
    fail("write", name_);
  }
  draft_.clear();
}

}  // namespace bloomgate::cli
