#pragma once

#include <exception>

namespace bloomgate::engine {

/// Lets independent steps all run although one throws, and keeps the first exception for the end.
class FirstFailure {
 public:
  /// Returns whether `step` ran without throwing.
  template <typename Step>
  bool try_run(const Step& step) {
    try {
      step();
      return true;
    } catch (const std::exception&) {
      if (!failure_) failure_ = std::current_exception();
      return false;
    }
  }

  void rethrow_if_any() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace bloomgate::engine
