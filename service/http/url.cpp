#include "service/http/url.h"

#include <algorithm>
#include <ranges>

#include <boost/url/encoding_opts.hpp>
#include <boost/url/pct_string_view.hpp>
#include <fmt/format.h>

#include "config/values.h"
#include "service/engine/error.h"

namespace bloomgate::http {

using config::quote;
using engine::Code;
using engine::Error;

Target::Target(std::string_view target) {
  // The absolute form, as sent to and by proxies.
  if (!target.starts_with('/')) {
    if (const std::size_t scheme = target.find("://"); scheme != std::string_view::npos) {
      target.remove_prefix(std::min(target.size(), target.find('/', scheme + 3)));
    }
  }
  const std::size_t mark = target.find('?');
  path = target.substr(0, mark);
  if (mark != std::string_view::npos) query = target.substr(mark + 1);
}

std::string percent_decode(std::string_view text, bool plus_is_space) {
  // Boost.URL 1.81 reads past the end of a text that stops in the middle of an escape.
  const bool is_cut = text.ends_with('%') || (text.size() > 1 && text[text.size() - 2] == '%');
  if (!is_cut) {
    if (const auto encoded = boost::urls::make_pct_string_view(text)) {
      boost::urls::encoding_opts options;
      options.space_as_plus = plus_is_space;
      return encoded->decode(options);
    }
  }
  throw Error(Code::kInvalid,
              fmt::format("{} has a broken percent escape; write % itself as %25", quote(text)));
}

Query parse_query(std::string_view query, std::initializer_list<std::string_view> known) {
  Query parameters;
  for (const auto part : std::views::split(query, '&')) {
    const std::string_view pair(part.begin(), part.end());
    if (pair.empty()) continue;
    const std::size_t equals = std::min(pair.find('='), pair.size());
    const std::string name = percent_decode(pair.substr(0, equals), true);
    if (std::ranges::count(known, name) == 0) {
      throw Error(Code::kInvalid,
                  fmt::format("unknown query parameter {}; this request takes {}{}", quote(name),
                              known.size() == 0 ? "none" : "", fmt::join(known, ", ")));
    }
    const std::string_view value = pair.substr(std::min(equals + 1, pair.size()));
    if (!parameters.emplace(name, percent_decode(value, true)).second) {
      throw Error(Code::kInvalid,
                  fmt::format("the query parameter {} is given twice", quote(name)));
    }
  }
  return parameters;
}

}  // namespace bloomgate::http
