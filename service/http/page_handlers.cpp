#include <algorithm>
#include <array>

#include "service/http/handlers.h"
#include "service/http/url.h"

namespace bloomgate::http {
namespace {

struct PageFile {
  std::string_view path;
  std::string_view content_type;
  std::string_view text;
};

// Made from the files in page/ by the build.
constexpr auto kFiles = std::to_array<PageFile>({
#include "page.inc"
});

// Trusted types make the browser refuse to parse a string as markup, so a name stays text even if
// a script slips. The only image is the icon, which stands in the page itself.
constexpr std::string_view kPageHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
    "X-Frame-Options: DENY\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Referrer-Policy: same-origin\r\n";

}  // namespace

Response show_page_file(const Call& call) {
  const auto* file = std::ranges::find(kFiles, Target(call.request.target).path, &PageFile::path);
  if (file == kFiles.end()) {
    throw engine::Error(engine::Code::kInternal, "this build lacks a file of the status page");
  }
  return {.content_type = file->content_type,
          .body = std::string(file->text),
          .headers = std::string(kPageHeaders)};
}

}  // namespace bloomgate::http
