#pragma once

#include <iconv.h>

#include <string>
#include <string_view>

namespace bloomgate::cli {

/// Turns text into UTF-8, piece by piece.
class Decoder {
 public:
  /// Throws config::SettingError for a name that iconv does not know.
  explicit Decoder(const std::string& encoding);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// Appends to `out`. An empty piece ends the text. False at bytes that are not of the encoding,
  /// once all before them are appended.
  [[nodiscard]] bool decode(std::string_view piece, std::string& out);

 private:
  iconv_t converter_;
  /// The start of a character that the next piece completes.
  std::string rest_;
};

}  // namespace bloomgate::cli
