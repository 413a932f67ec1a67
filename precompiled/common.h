// The precompiled header of the server's targets. It holds third-party headers only, so that an
// edit of a project header does not rebuild everything. A source file still includes what it uses,
// so that it compiles with -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <ranges>
#include <set>
#include <shared_mutex>
#include <span>
#include <sstream>
#include <stop_token>
#include <string>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

// fmt 9 omits this declaration, so every source file that logs would compile the whole formatter,
// which can double its compile time. The definition is in fmt_instantiation.cpp.
#if FMT_VERSION / 100 == 901
extern template void fmt::detail::vformat_to<char>(fmt::detail::buffer<char>&, fmt::string_view,
                                                   fmt::format_args, fmt::detail::locale_ref);
#endif
