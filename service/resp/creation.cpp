#include "service/resp/creation.h"

#include <algorithm>

#include <fmt/format.h>

namespace bloomgate::resp {
namespace {

using config::NamedSettings;
using config::WhenFull;

constexpr auto kMostCapacity = static_cast<std::int64_t>(config::kMostCapacity);
constexpr std::int64_t kMostExpansion = config::kMostExpansion;
constexpr std::int64_t kDefaultBucketSize = 2;

std::int64_t read_integer(const Command& command, std::size_t index, std::int64_t least,
                          std::int64_t most, const std::string& if_malformed,
                          const std::string& if_out_of_range) {
  const std::optional<std::int64_t> value = command.integer(index);
  if (!value) throw Refusal(if_malformed);
  if (*value < least || *value > most) throw Refusal(if_out_of_range);
  return *value;
}

double read_rate(const Command& command, std::size_t index, const char* if_malformed,
                 const char* if_out_of_range) {
  const std::optional<double> rate = command.number(index);
  if (!rate) throw Refusal(if_malformed);
  if (*rate <= 0 || *rate >= 1) throw Refusal(if_out_of_range);
  if (*rate < config::kLeastFpr) throw Refusal("ERR error rate must be at least 1e-15");
  // RedisBloom's cap.
  return std::min(*rate, 0.25);
}

void set_expansion(NamedSettings& settings, std::int64_t expansion) {
  settings.expansion = static_cast<std::uint32_t>(expansion);
  settings.when_full = expansion == 0 ? WhenFull::kReject : WhenFull::kGrow;
}

NamedSettings read_bloom_reserve(const Command& command) {
  if (command.size() > 7) throw wrong_arity("bf.reserve");
  NamedSettings settings;
  settings.fpr = read_rate(command, 2, "ERR bad error rate",
                           "ERR error rate must be in the range (0.000000, 1.000000)");
  settings.capacity =
      read_integer(command, 3, 1, kMostCapacity, "ERR bad capacity",
                   fmt::format("ERR capacity must be in the range [1, {}]", kMostCapacity));
  bool is_nonscaling = false;
  std::optional<std::int64_t> expansion;
  for (std::size_t index = 4; index < command.size(); ++index) {
    if (command.has(index, "nonscaling")) {
      is_nonscaling = true;
    } else if (!command.has(index, "expansion")) {
      throw syntax_error();
    } else if (++index == command.size()) {
      throw Refusal("ERR no expansion");
    } else {
      expansion = command.integer(index);
      if (!expansion) throw Refusal("ERR bad expansion");
    }
  }
  if (!is_nonscaling && !expansion) return settings;
  const std::int64_t factor = expansion.value_or(0);
  if (is_nonscaling && factor != 0) throw Refusal("Nonscaling filters cannot expand");
  if (factor < 0 || factor > kMostExpansion) {
    throw Refusal("ERR expansion must be in the range [0, 32768]");
  }
  set_expansion(settings, factor);
  return settings;
}

// The size of a bucket and the length of a search are checked as RedisBloom checks them, but have
// no effect: they are how RedisBloom's users trade the rate away, and here the rate is kept.
NamedSettings read_cuckoo_reserve(const Command& command) {
  if (command.size() % 2 == 0) throw wrong_arity("cf.reserve");
  if (!command.integer(2)) throw Refusal("Bad capacity");
  std::size_t known_options = 0;
  const auto read = [&](std::string_view option, std::int64_t least, std::int64_t most) {
    std::optional<std::int64_t> value;
    for (std::size_t index = 3; index < command.size(); index += 2) {
      if (!command.has(index, option)) continue;
      ++known_options;
      if (value) continue;
      value =
          read_integer(command, index + 1, least, most, fmt::format("Couldn't parse {}", option),
                       fmt::format("{}: value must be in the range [{}, {}]", option, least, most));
    }
    return value;
  };
  NamedSettings settings;
  read("MAXITERATIONS", 1, 65535);
  const std::int64_t bucket_size = read("BUCKETSIZE", 1, 255).value_or(kDefaultBucketSize);
  if (const auto expansion = read("EXPANSION", 0, kMostExpansion))
    set_expansion(settings, *expansion);
  if (3 + 2 * known_options != command.size()) throw syntax_error();
  settings.capacity = read_integer(
      command, 2, 2 * bucket_size, kMostCapacity, "",
      fmt::format("Capacity must be in the range [2 * BUCKETSIZE, {}]", kMostCapacity));
  return settings;
}

std::int64_t read_insert_capacity(const Command& command, std::size_t index, Family family) {
  const char* const bad = "Bad capacity";
  if (family == Family::kBloom) return read_integer(command, index, 1, kMostCapacity, bad, bad);
  return read_integer(
      command, index, 2 * kDefaultBucketSize, kMostCapacity, bad,
      fmt::format("Capacity must be in the range [cf-bucket-size * 2, {}]", kMostCapacity));
}

}  // namespace

NamedSettings read_reserve(const Command& command, Family family) {
  return family == Family::kBloom ? read_bloom_reserve(command) : read_cuckoo_reserve(command);
}

Creation read_insert(const Command& command, Family family, std::string_view command_name) {
  Creation creation;
  const bool is_bloom = family == Family::kBloom;
  bool is_nonscaling = false;
  std::size_t index = 2;
  const auto next = [&] {
    if (++index >= command.size()) throw wrong_arity(command_name);
    return index;
  };
  for (; !command.has(index, "items"); next()) {
    if (command.has(index, "nocreate")) {
      creation.is_forbidden = true;
    } else if (command.has(index, "capacity")) {
      creation.settings.capacity = read_insert_capacity(command, next(), family);
    } else if (is_bloom && command.has(index, "error")) {
      creation.settings.fpr = read_rate(command, next(), "Bad error rate", "Bad error rate");
    } else if (is_bloom && command.has(index, "expansion")) {
      set_expansion(creation.settings, read_integer(command, next(), 0, kMostExpansion,
                                                    "Bad expansion", "Bad expansion"));
    } else if (is_bloom && command.has(index, "nonscaling")) {
      is_nonscaling = true;
    } else {
      throw Refusal("Unknown argument received");
    }
  }
  if (is_nonscaling) set_expansion(creation.settings, 0);
  creation.first_key = next();
  return creation;
}

bool create_filter(const Call& call, Family family, const NamedSettings& asked) {
  const bool is_bloom = family == Family::kBloom;
  NamedSettings defaults = call.services.defaults;
  defaults.kind = is_bloom ? filter::Kind::kBloom : filter::Kind::kCuckoo;
  if (!is_bloom) defaults.window.reset();
  if (!is_bloom && defaults.when_full == WhenFull::kDegrade) defaults.when_full.reset();
  const config::FilterSettings redisbloom{.capacity = is_bloom ? 100U : 1024U};
  return call.engine().create_if_absent(
      call.name(), asked.for_new_filter(defaults.resolve_defaults(redisbloom)));
}

}  // namespace bloomgate::resp
