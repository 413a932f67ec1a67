#include "config/filter_settings.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

namespace bloomgate::config {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::string_view, 3> kWhenFullNames = {"grow", "reject", "degrade"};
constexpr std::array<std::string_view, 3> kKindNames = {"bloom", "counting", "cuckoo"};
constexpr std::array<std::string_view, 3> kNormalizeNames = {"none", "url", "text"};

constexpr double kMostFpr = 0.5;
// Below this, growth would need fingerprints that are longer than a slot can be.
constexpr double kLeastCuckooFpr = 1e-12;

bool can_be(filter::Kind kind, WhenFull when_full) {
  return !(kind == filter::Kind::kCounting && when_full == WhenFull::kGrow) &&
         !(kind == filter::Kind::kCuckoo && when_full == WhenFull::kDegrade);
}

template <typename Enum, std::size_t Size>
Enum as_choice(const Value& value, const std::array<std::string_view, Size>& names) {
  const auto found = std::ranges::find(names, value.text.value_or(""));
  if (found == names.end()) value.refuse(fmt::format("one of {}", fmt::join(names, ", ")));
  return static_cast<Enum>(found - names.begin());
}

// In one order and spelling, so that the same names make the same setting.
std::string as_parameter_names(const Value& value) {
  constexpr std::size_t kMostBytes = 4096;
  constexpr std::size_t kMostNames = 64;
  if (!value.text || value.text->empty()) return {};
  const std::vector<std::string> names = value.as_list();
  const auto is_name = [](std::string_view name) {
    if (name.ends_with('*')) name.remove_suffix(1);
    return std::ranges::all_of(name, [](char c) {
      return c > ' ' && c <= '~' &&
             std::string_view("*&=#\"<>[]\\^`{|}").find(c) == std::string_view::npos;
    });
  };
  if (value.text->size() > kMostBytes || names.size() > kMostNames ||
      !std::ranges::all_of(names, is_name) || std::ranges::count(names, "") > 0) {
    value.refuse(
        "names of query parameters as they stand in a normalised URL, each perhaps ending in *, "
        "at most 64 of them and 4 KiB in all");
  }
  return fmt::format("{}", fmt::join(std::set(names.begin(), names.end()), ","));
}

struct Field {
  std::string_view name;
  void (*set)(NamedSettings&, const Value&);
};

constexpr auto kFields = std::to_array<Field>({
    {"capacity", [](auto& to, auto& value) { to.capacity = value.as_count(1, kMostCapacity); }},
    {"fpr", [](auto& to, auto& value) { to.fpr = value.as_rate(kLeastFpr, kMostFpr); }},
    {"when_full",
     [](auto& to, auto& value) { to.when_full = as_choice<WhenFull>(value, kWhenFullNames); }},
    {"max_memory", [](auto& to, auto& value) { to.max_memory = value.text ? value.as_size() : 0; }},
    {"ttl", [](auto& to, auto& value) { to.ttl = value.text ? value.as_duration(1s) : 0s; }},
    {"like", [](auto& to, auto& value) { to.like = value.as_text(); }},
    {"kind", [](auto& to, auto& value) { to.kind = as_choice<filter::Kind>(value, kKindNames); }},
    {"window", [](auto& to, auto& value) { to.window = value.text ? value.as_duration(1s) : 0s; }},
    {"renew", [](auto& to, auto& value) { to.renew = value.as_switch(); }},
    {"normalize",
     [](auto& to, auto& value) {
       to.normalize = as_choice<filter::Normalize>(value, kNormalizeNames);
     }},
    {"partitions",
     [](auto& to, auto& value) {
       to.partitions =
           value.text ? static_cast<std::uint32_t>(value.as_count(1, kMostPartitions)) : 0;
     }},
    {"sort_query", [](auto& to, auto& value) { to.sort_query = value.as_switch(); }},
    {"drop_params", [](auto& to, auto& value) { to.drop_params = as_parameter_names(value); }},
});

}  // namespace

std::string_view to_string(WhenFull when_full) {
  return kWhenFullNames.at(static_cast<std::size_t>(when_full));
}

std::string_view to_string(filter::Kind kind) {
  return kKindNames.at(static_cast<std::size_t>(kind));
}

std::string_view to_string(filter::Normalize normalize) {
  return kNormalizeNames.at(static_cast<std::size_t>(normalize));
}

void FilterSettings::check() const {
  const auto require = [](bool holds, const char* what) {
    if (!holds) throw SettingError(what);
  };
  // Only a stored file can get these wrong.
  const auto is_time = [](std::chrono::milliseconds time) {
    return time == 0s || (time >= 1s && time <= std::chrono::years(100));
  };
  require(expansion <= kMostExpansion && partitions <= kMostPartitions && capacity >= 1 &&
              capacity <= kMostCapacity && fpr >= kLeastFpr && fpr <= kMostFpr &&
              when_full <= WhenFull::kDegrade && kind <= filter::Kind::kCuckoo && is_time(ttl) &&
              is_time(window),
          "a setting is out of range");
  require(
      can_be(kind, when_full),
      kind == filter::Kind::kCounting
          ? "when_full cannot be grow for a counting filter, since a remove could not tell which "
            "layer holds a key; a cuckoo filter can grow"
          : "when_full cannot be degrade for a cuckoo filter, which has no room past its capacity");
  require(window == 0s || kind == filter::Kind::kBloom, "a window needs the kind bloom");
  require(key_rules.normalize == filter::Normalize::kUrl ||
              (!key_rules.sort_query && key_rules.drop_params.empty()),
          "sort_query and drop_params need normalize set to url");
  require(window > 0s || !renew, "renew needs a window");
  require(kind != filter::Kind::kCuckoo || fpr >= kLeastCuckooFpr,
          "the fpr of a cuckoo filter must be at least 1e-12");
}

void NamedSettings::set(std::string_view setting, const Value& value) {
  const auto* field = std::ranges::find(kFields, setting, &Field::name);
  if (field == kFields.end()) {
    std::string known;
    for (const Field& each : kFields) known.append(known.empty() ? "" : ", ").append(each.name);
    throw SettingError(
        fmt::format("unknown filter setting {}; the settings are {}", quote(setting), known));
  }
  field->set(*this, value);
}

FilterSettings NamedSettings::applied_to(FilterSettings base) const {
  base.capacity = capacity.value_or(base.capacity);
  base.fpr = fpr.value_or(base.fpr);
  base.when_full = when_full.value_or(base.when_full);
  base.max_memory = max_memory.value_or(base.max_memory);
  base.ttl = ttl.value_or(base.ttl);
  base.kind = kind.value_or(base.kind);
  base.window = window.value_or(base.window);
  base.expansion = expansion.value_or(base.expansion);
  base.partitions = partitions.value_or(base.partitions);
  base.renew = renew.value_or(base.renew);
  filter::KeyRules& rules = base.key_rules;
  rules = {normalize.value_or(rules.normalize), sort_query.value_or(rules.sort_query),
           drop_params.value_or(rules.drop_params)};
  return base;
}

FilterSettings NamedSettings::for_new_filter(const FilterSettings& base) const {
  FilterSettings settings = applied_to(base);
  if (!when_full && !can_be(settings.kind, settings.when_full))
    settings.when_full = WhenFull::kReject;
  if (!window && settings.kind != filter::Kind::kBloom) settings.window = 0s;
  if (!renew && settings.window == 0s) settings.renew = false;
  if (settings.key_rules.normalize != filter::Normalize::kUrl) {
    settings.key_rules.sort_query = sort_query.value_or(false);
    settings.key_rules.drop_params = drop_params.value_or("");
  }
  settings.check();
  return settings;
}

FilterSettings NamedSettings::resolve_defaults(const FilterSettings& defaults,
                                               bool is_default_fpr_explicit,
                                               const FilterSettings* model) const {
  FilterSettings base = model != nullptr ? *model : defaults;
  const filter::Kind new_kind = kind.value_or(base.kind);
  const bool can_remove = new_kind != filter::Kind::kBloom;
  const double kind_fpr = can_remove ? kDefaultRemovableFpr : kDefaultBloomFpr;
  const double default_fpr = is_default_fpr_explicit ? defaults.fpr : kind_fpr;
  if (model == nullptr) {
    base.fpr = default_fpr;
  } else if (can_remove && new_kind != model->kind) {
    base.fpr = std::min(model->fpr, default_fpr);
  }
  return for_new_filter(base);
}

void check_filter_name(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    throw SettingError(fmt::format("a filter name must have 1 to {} bytes; this one has {}",
                                   kMaxNameBytes, name.size()));
  }
  if (!is_utf8(name)) {
    throw SettingError(fmt::format("a filter name must be UTF-8, and {} is not", quote(name)));
  }
}

}  // namespace bloomgate::config
