#include "service/cli/decoder.h"

#include <array>
#include <cerrno>
#include <cstdint>

#include "config/values.h"

namespace bloomgate::cli {

Decoder::Decoder(const std::string& encoding)
    : converter_(::iconv_open("UTF-8", encoding.c_str())) {
  if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
    config::Value{"--encoding", encoding}.refuse(
        "a name that `iconv -l` lists, such as windows-1252, latin1 or utf-16");
  }
}

Decoder::~Decoder() { ::iconv_close(converter_); }

bool Decoder::decode(std::string_view piece, std::string& out) {
  if (piece.empty() && !rest_.empty()) return false;
  rest_ += piece;
  char* in = rest_.data();
  std::size_t in_left = rest_.size();
  int error = E2BIG;
  while (error == E2BIG) {
    std::array<char, std::size_t{64} << 10> buffer;
    char* next = buffer.data();
    std::size_t room = buffer.size();
    // Without input, iconv gives up a letter that it held back to see whether an accent follows.
    const bool failed =
        ::iconv(converter_, piece.empty() ? nullptr : &in, &in_left, &next, &room) == SIZE_MAX;
    error = failed ? errno : 0;
    out.append(buffer.data(), next);
  }
  rest_.erase(0, rest_.size() - in_left);
  return error != EILSEQ;
}

}  // namespace bloomgate::cli
