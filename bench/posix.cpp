#include "bench/posix.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <vector>

namespace bloomgate::bench {
namespace {

volatile std::sig_atomic_t interrupt_seen = 0;

void note_interrupt(int /*signal*/) { interrupt_seen = 1; }

}  // namespace

int checked(int result, std::string_view what) {
  if (result >= 0) return result;
  const int error = errno;
  throw std::system_error(error, std::generic_category(), std::string(what));
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "bloomgate-bench-XXXXXX";
  checked(::mkdtemp(name.data()) == nullptr ? -1 : 0, "cannot make a temporary folder");
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

bool TempDir::in_memory() const {
  struct statfs info{};
  return ::statfs(path_.c_str(), &info) == 0 && info.f_type == TMPFS_MAGIC;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

Cores first_two_cores() {
  cpu_set_t allowed;
  checked(::sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  std::vector<unsigned> cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  if (cores.size() < 2) throw std::runtime_error("the server and the client need a core each");
  return {.server = cores[0], .client = cores[1]};
}

int pin_to(unsigned core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  return ::sched_setaffinity(0, sizeof only, &only);
}

Seconds thread_cpu_time() {
  timespec time{};
  checked(::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time), "clock_gettime");
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, note_interrupt);
}

bool interrupted() { return interrupt_seen != 0; }

void throw_if_interrupted() {
  if (interrupted()) throw std::runtime_error("interrupted");
}

void pause_for(std::chrono::milliseconds time) {
  std::this_thread::sleep_for(time);
  throw_if_interrupted();
}

}  // namespace bloomgate::bench
