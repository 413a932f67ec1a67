#include <algorithm>

#include <fmt/format.h>

#include "service/resp/handlers.h"
#include "service/resp/pattern.h"

namespace bloomgate::resp {
namespace {

using engine::Code;
using std::chrono::milliseconds;
using std::chrono::seconds;

// COUNT is only a hint, and each call costs a round trip and a switch to a worker thread.
constexpr std::int64_t kLeastScanned = 1000;

std::string_view type_name(const engine::FilterState& state) {
  return family_of(state) == Family::kBloom ? "MBbloom--" : "MBbloomCF";
}

// Up to `limit` of the filters within the token's prefix that have an ID of at least `first_id`, in
// ID order. A full scan visits each filter a constant number of times.
std::vector<engine::FilterPtr> list_scan_page(const Call& call, std::uint64_t first_id,
                                              std::size_t limit) {
  const std::string& prefix = call.grant.prefix;
  if (prefix.empty()) return call.engine().list_by_id(first_id, limit);

  // A token with few filters does not pay for those of other tokens.
  std::vector<engine::FilterPtr> page = call.engine().list({.prefix = prefix, .limit = limit});
  if (page.size() < limit) {
    std::erase_if(page, [&](const auto& filter) { return filter->id() < first_id; });
    std::ranges::sort(page, {}, &engine::NamedFilter::id);
    return page;
  }
  page.clear();
  for (;;) {
    const std::vector<engine::FilterPtr> candidates = call.engine().list_by_id(first_id, limit);
    if (candidates.empty()) return page;
    for (const engine::FilterPtr& filter : candidates) {
      if (filter->pin()->name().starts_with(prefix)) page.push_back(filter);
      if (page.size() == limit) return page;
    }
    first_id = candidates.back()->id() + 1;
  }
}

// False if the filter was not there.
template <typename Action>
bool unless_missing(Action action) {
  try {
    action();
    return true;
  } catch (const engine::Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return false;
  }
}

bool erase(const Call& call, const std::string& name) {
  return unless_missing([&] { call.engine().erase(name); });
}

bool set_ttl(const Call& call, milliseconds ttl) {
  engine::Patch patch;
  patch.settings.ttl = ttl;
  return unless_missing([&] { call.engine().patch(call.name(), patch); });
}

void write_names(const Call& call, std::span<const engine::FilterPtr> filters,
                 std::string_view pattern, std::optional<std::string_view> wanted_type) {
  const GlobPattern glob(pattern);
  std::vector<std::string> names;
  for (const engine::FilterPtr& filter : filters) {
    call.require_running();
    const engine::StatePtr state = filter->pin();
    if (state->name().starts_with(call.grant.prefix) && glob.matches(state->name()) &&
        (!wanted_type || equal_but_for_case(*wanted_type, type_name(*state)))) {
      names.push_back(state->name());
    }
  }
  call.reply.array(names.size());
  for (const std::string& name : names) call.reply.string(name);
}

struct ExpireOptions {
  bool nx = false;
  bool xx = false;
  bool gt = false;
  bool lt = false;
};

ExpireOptions read_expire_options(const Command& command) {
  ExpireOptions options;
  for (std::size_t index = 3; index < command.size(); ++index) {
    const auto take = [&](std::string_view word, bool& option) {
      option = option || command.has(index, word);
      return command.has(index, word);
    };
    if (!take("nx", options.nx) && !take("xx", options.xx) && !take("gt", options.gt) &&
        !take("lt", options.lt)) {
      throw Refusal(fmt::format("ERR Unsupported option {:.128}", command[index]));
    }
  }
  if (options.nx && (options.xx || options.gt || options.lt)) {
    throw Refusal("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if (options.gt && options.lt)
    throw Refusal("ERR GT and LT options at the same time are not compatible");
  return options;
}

}  // namespace

void del(const Call& call) {
  for (std::size_t index = 1; index < call.command.size(); ++index) {
    call.engine().copies().require_local(call.command[index]);
  }
  std::uint64_t deleted = 0;
  for (std::size_t index = 1; index < call.command.size(); ++index) {
    if (erase(call, std::string(call.command[index]))) ++deleted;
  }
  call.reply.count(deleted);
}

void exists(const Call& call) {
  std::uint64_t found = 0;
  for (std::size_t index = 1; index < call.command.size(); ++index) {
    if (call.find(call.command[index])) ++found;
  }
  call.reply.count(found);
}

void type(const Call& call) {
  const engine::StatePtr state = call.find(call.command[1]);
  call.reply.status(state ? type_name(*state) : "none");
}

void keys(const Call& call) {
  call.require_running();
  write_names(call, call.engine().list({.prefix = call.grant.prefix}), call.command[1], {});
}

// The cursor is a filter's ID, which neither renames nor deletes disturb.
void scan(const Call& call) {
  const Command& command = call.command;
  const std::optional<std::int64_t> cursor = command.integer(1);
  if (!cursor || *cursor < 0) throw Refusal("ERR invalid cursor");
  std::string_view pattern = "*";
  std::optional<std::string_view> wanted_type;
  std::int64_t count = kLeastScanned;
  for (std::size_t index = 2; index < command.size(); index += 2) {
    if (index + 1 == command.size()) throw syntax_error();
    if (command.has(index, "match")) {
      pattern = command[index + 1];
    } else if (command.has(index, "type")) {
      wanted_type = command[index + 1];
    } else if (command.has(index, "count") && !command.integer(index + 1)) {
      throw not_an_integer();
    } else if (command.has(index, "count") && command.integer(index + 1) > 0) {
      count = std::max(kLeastScanned, *command.integer(index + 1));
    } else {
      throw syntax_error();
    }
  }
  call.require_running();
  // The filter after the page supplies the next cursor.
  const std::vector<engine::FilterPtr> filters = list_scan_page(
      call, static_cast<std::uint64_t>(*cursor), static_cast<std::size_t>(count) + 1);
  const std::size_t shown = std::min(filters.size(), static_cast<std::size_t>(count));
  call.reply.array(2);
  call.reply.string(std::to_string(shown < filters.size() ? filters[shown]->id() : 0));
  write_names(call, std::span(filters).first(shown), pattern, wanted_type);
}

void rename(const Call& call) {
  const engine::Patch patch{.name = std::string(call.command[2]), .may_replace = true};
  if (!unless_missing([&] { call.engine().patch(call.name(), patch); })) {
    throw Refusal("ERR no such key", Code::kNotFound);
  }
  call.reply.ok();
}

void expire(const Call& call) {
  const ExpireOptions only_if = read_expire_options(call.command);
  const std::optional<std::int64_t> asked = call.command.integer(2);
  if (!asked) throw not_an_integer();
  if (seconds(*asked) > std::chrono::years(100))
    throw Refusal("ERR invalid expire time in 'expire' command");
  const engine::StatePtr state = call.find(call.command[1]);
  if (!state) return call.reply.count(0);

  const seconds ttl(std::max<std::int64_t>(*asked, 0));
  const std::optional<storage::Time> before = state->description.expires_at;
  const storage::Time end_before = before.value_or(storage::Time::max());
  const storage::Time end = call.engine().now() + ttl;
  if ((only_if.nx && before) || (only_if.xx && !before) || (only_if.gt && end <= end_before) ||
      (only_if.lt && end >= end_before)) {
    return call.reply.count(0);
  }
  call.reply.count((ttl.count() == 0 ? erase(call, call.name()) : set_ttl(call, ttl)) ? 1 : 0);
}

void ttl(const Call& call) {
  const engine::StatePtr state = call.find(call.command[1]);
  if (!state) return call.reply.integer(-2);
  if (!state->description.expires_at) return call.reply.integer(-1);
  const milliseconds left = *state->description.expires_at - call.engine().now();
  call.reply.integer(std::max<std::int64_t>(std::chrono::round<seconds>(left).count(), 0));
}

void persist(const Call& call) {
  const engine::StatePtr state = call.find(call.command[1]);
  call.reply.count(state && state->description.expires_at && set_ttl(call, {}) ? 1 : 0);
}

void dbsize(const Call& call) { call.reply.count(call.count_filters()); }

void flush(const Call& call) {
  const Command& command = call.command;
  if (command.size() > (command.has(1, "sync") || command.has(1, "async") ? 2 : 1))
    throw syntax_error();
  call.grant.require_all_filters();
  for (const auto& copy : call.engine().copies().statuses()) {
    call.engine().copies().require_local(copy.name);
  }
  for (const engine::FilterPtr& filter : call.engine().list()) erase(call, filter->pin()->name());
  call.reply.ok();
}

}  // namespace bloomgate::resp
