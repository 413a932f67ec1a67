#pragma once

#include <string>
#include <string_view>

#include "filter/key_rules.h"

namespace bloomgate::filter {

/// Applies `rules.drop_params` and `rules.sort_query` to the query at the end of `url`, whose
/// escapes are normalised and whose `?` is at `query_start`. Removes the `?` if no parameter is
/// left. The time is linear in the lengths of the query and of `rules.drop_params`.
void edit_query_parameters(std::string& url, std::size_t query_start, const KeyRules& rules);

}  // namespace bloomgate::filter
