#pragma once

#include <memory>
#include <string>
#include <vector>

#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>

namespace bloomgate::test {

/// Collects the diagnostic log from info level up. It must outlive the threads that log.
class LogCapture {
 public:
  LogCapture() {
    const auto logger = std::make_shared<spdlog::logger>("capture", sink_);
    logger->set_pattern("%l: %v");
    spdlog::set_default_logger(logger);
  }
  ~LogCapture() { spdlog::set_default_logger(previous_); }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

  /// Each as "LEVEL: MESSAGE".
  [[nodiscard]] std::vector<std::string> get_lines() const { return sink_->last_formatted(); }

 private:
  std::shared_ptr<spdlog::logger> previous_ = spdlog::default_logger();
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> sink_ =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(100);
};

}  // namespace bloomgate::test
