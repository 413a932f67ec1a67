#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "filter/bytes.h"

namespace bloomgate::engine {

/// A value that strangers cannot guess.
template <filter::Plain T>
T secure_random() {
  T value;
  if (::getentropy(&value, sizeof value) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot get random bytes");
  }
  return value;
}

}  // namespace bloomgate::engine
