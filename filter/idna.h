#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bloomgate::filter {

/// Converts a UTF-8 host name to ASCII, or returns nullopt if it is invalid. ASCII labels are
/// lowercased, and their characters are not validated.
///
/// The result is part of the file format. It is that of libidn2 2.3.3 with libunistring 1.0:
/// nontransitional UTS 46 processing with the IDNA2008 lookup rules, or transitional processing if
/// those rules disallow a character. Later versions of libidn2 map some characters differently and
/// accept other names, so the library is not used.
std::optional<std::string> convert_host_to_ascii(std::string_view host);

}  // namespace bloomgate::filter
