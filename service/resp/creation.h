#pragma once

#include <cstddef>

#include "service/resp/call.h"

// RedisBloom's options for new filters, as bloomgate's settings. All of these throw Refusals.
namespace bloomgate::resp {

/// What an add says about the filter that it may have to create.
struct Creation {
  config::NamedSettings settings;
  bool is_forbidden = false;
  /// The index of the first key.
  std::size_t first_key = 2;
};

config::NamedSettings read_reserve(const Command& command, Family family);
/// The options of BF.INSERT, CF.INSERT and CF.INSERTNX.
Creation read_insert(const Command& command, Family family, std::string_view command_name);

/// Creates the filter that the command names. What `asked` leaves out comes from the server's
/// configuration, or else is as in RedisBloom, except for a cuckoo filter's rate. False if a filter
/// of that name exists.
bool create_filter(const Call& call, Family family, const config::NamedSettings& asked);

}  // namespace bloomgate::resp
