#include "service/monitor/webhook.h"

#include <algorithm>
#include <utility>

#include <spdlog/spdlog.h>

#include "service/monitor/post.h"

namespace bloomgate::monitor {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostWaiting = 1000;
constexpr int kMostAttempts = 10;
constexpr std::chrono::seconds kLongestPause = 30s;

}  // namespace

Webhook::Webhook(client::Url target)
    : target_(std::move(target)),
      thread_("webhook", 500ms, [this](const std::stop_token& stop) { deliver_waiting(stop); }) {}

void Webhook::send(std::string event) {
  {
    const std::scoped_lock lock(mutex_);
    if (waiting_.size() == kMostWaiting) {
      waiting_.pop_front();
      ++failures_;
    }
    waiting_.push_back(std::move(event));
  }
  thread_.wake();
}

bool Webhook::take_next() {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return false;
  current_ = std::move(waiting_.front());
  waiting_.pop_front();
  attempts_ = 0;
  return true;
}

void Webhook::deliver_waiting(const std::stop_token& stop) {
  while (std::chrono::steady_clock::now() >= next_attempt_ && (current_ || take_next())) {
    try {
      post_json(target_, current_.value_or(""), stop);
      current_.reset();
    } catch (const std::exception& error) {
      if (stop.stop_requested()) return;
      ++failures_;
      const bool gives_up = ++attempts_ == kMostAttempts;
      spdlog::warn("alert webhook at {}: {}; {}", target_.host_header, error.what(),
                   gives_up ? "dropping this event" : "will try again");
      if (gives_up) current_.reset();
      next_attempt_ =
          std::chrono::steady_clock::now() + std::min(kLongestPause, 1s * (1 << (attempts_ - 1)));
    }
  }
}

}  // namespace bloomgate::monitor
