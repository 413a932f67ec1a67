#include "service/cli/interrupt.h"

#include <atomic>
#include <csignal>
#include <tuple>

namespace bloomgate::cli {
namespace {

std::atomic<int> noted_signal{0};

void die_by(int number) {
  std::ignore = std::signal(number, SIG_DFL);
  std::ignore = std::raise(number);
}

}  // namespace

void defer_interrupts() {
  struct sigaction noting{};
  noting.sa_handler = [](int number) {
    if (noted_signal.exchange(number) != 0) die_by(number);
  };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(number, nullptr, &before);
    // Under nohup, for one, a signal has to stay ignored.
    if (before.sa_handler != SIG_IGN) ::sigaction(number, &noting, nullptr);
  }
}

bool is_interrupted() { return noted_signal != 0; }

void deliver_interrupt() {
  if (is_interrupted()) die_by(noted_signal);
}

}  // namespace bloomgate::cli
