#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "service/resp/command_table.h"
#include "service/resp/handlers.h"
#include "service/resp/pattern.h"

namespace bloomgate::resp {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// A compiled pattern takes up to 18 KiB.
constexpr std::size_t kMaxConfigPatterns = 256;

void describe_command(const Reply& reply, const CommandSpec& spec) {
  reply.array(10);
  reply.string(spec.name);
  reply.integer(spec.arity);
  reply.array(1);
  reply.status(spec.changes ? "write" : "readonly");
  reply.integer(spec.last_name == 0 ? 0 : 1);
  reply.integer(spec.last_name);
  reply.integer(spec.last_name == 0 ? 0 : 1);
  // No categories, tips, key specifications or subcommands.
  for (int field = 0; field < 4; ++field) reply.array(0);
}

Pairs readable_settings(const Services& services) {
  const config::NamedSettings& defaults = services.defaults;
  return {{"appendonly", "yes"},
          {"appendfsync", services.fsync_always ? "always" : "everysec"},
          {"save", ""},
          {"databases", "1"},
          {"maxmemory", std::to_string(services.engine->memory().limit())},
          {"maxmemory-policy", "noeviction"},
          {"bf-error-rate", fmt::format("{}", defaults.fpr.value_or(config::kDefaultBloomFpr))},
          {"bf-initial-size", std::to_string(defaults.capacity.value_or(100))},
          {"cf-initial-size", std::to_string(defaults.capacity.value_or(1024))}};
}

Pairs info_sections(const Call& call) {
  const engine::Engine& engine = call.engine();
  const std::size_t filters = engine.is_ready() ? call.count_filters() : 0;
  return {
      {"Server", fmt::format("redis_version:{}\r\nbloomgate_version:{}\r\nredis_mode:standalone\r\n"
                             "process_id:{}\r\n",
                             kRedisVersion, BLOOMGATE_VERSION, ::getpid())},
      {"Clients", fmt::format("connected_clients:{}\r\n", call.services.connections->load())},
      {"Memory", fmt::format("used_memory:{}\r\nmaxmemory:{}\r\nmaxmemory_policy:noeviction\r\n",
                             engine.memory().used(), engine.memory().limit())},
      {"Persistence",
       fmt::format("loading:{:d}\r\nrdb_bgsave_in_progress:{:d}\r\naof_enabled:1\r\n",
                   !engine.is_ready(), call.services.is_saving.load())},
      {"Replication", "role:master\r\nconnected_slaves:0\r\n"},
      {"Cluster", "cluster_enabled:0\r\n"},
      {"Keyspace", filters == 0 ? "" : fmt::format("db0:keys={}\r\n", filters)},
  };
}

void snapshot(const Services& services) { services.engine->save(services.stopping); }

}  // namespace

Refusal unknown_subcommand(const Call& call, std::string_view command_name) {
  return Refusal(
      fmt::format("ERR unknown subcommand '{:.128}'. Try {} HELP.", call.command[1], command_name));
}

void write_modules(const Reply& reply) {
  reply.array(1);
  reply.map(2);
  reply.string("name");
  reply.string("bf");
  reply.string("ver");
  reply.integer(80000);
}

void command(const Call& call) {
  const Command& words = call.command;
  if (words.has(1, "count")) return call.reply.count(command_table().size());
  if (words.has(1, "docs")) return call.reply.map(0);
  if (words.size() > 1 && !words.has(1, "info") && !words.has(1, "list")) {
    throw unknown_subcommand(call, "COMMAND");
  }
  if (words.has(1, "info") && words.size() > 2) {
    call.reply.array(words.size() - 2);
    for (std::size_t index = 2; index < words.size(); ++index) {
      const CommandSpec* spec = find_command(words, index);
      spec != nullptr ? describe_command(call.reply, *spec) : call.reply.null();
    }
    return;
  }
  call.reply.array(command_table().size());
  for (const CommandSpec& spec : command_table()) {
    words.has(1, "list") ? call.reply.string(spec.name) : describe_command(call.reply, spec);
  }
}

void configuration(const Call& call) {
  if (!call.command.has(1, "get")) throw unknown_subcommand(call, "CONFIG");
  if (call.command.size() < 3) throw wrong_arity("config|get");
  if (call.command.size() - 2 > kMaxConfigPatterns) {
    throw Refusal(fmt::format("ERR CONFIG GET takes at most {} patterns, not {}",
                              kMaxConfigPatterns, call.command.size() - 2),
                  engine::Code::kTooLarge);
  }
  std::vector<GlobPattern> patterns;
  for (std::size_t index = 2; index < call.command.size(); ++index) {
    patterns.emplace_back(call.command[index]);
  }
  Pairs settings = readable_settings(call.services);
  std::erase_if(settings, [&](const auto& setting) {
    return std::ranges::none_of(patterns,
                                [&](const auto& glob) { return glob.matches(setting.first); });
  });
  call.reply.map(settings.size());
  for (const auto& [name, value] : settings) {
    call.reply.string(name);
    call.reply.string(value);
  }
}

void info(const Call& call) {
  const auto asks_for = [&](std::string_view section) {
    for (std::size_t index = 1; index < call.command.size(); ++index) {
      const std::initializer_list<std::string_view> names{section, "all", "default", "everything"};
      if (std::ranges::any_of(names, [&](auto name) { return call.command.has(index, name); }))
        return true;
    }
    return call.command.size() == 1;
  };
  std::string text;
  for (const auto& [section, lines] : info_sections(call)) {
    if (asks_for(section))
      text += fmt::format("{}# {}\r\n{}", text.empty() ? "" : "\r\n", section, lines);
  }
  call.reply.string(text);
}

void modules(const Call& call) {
  if (!call.command.has(1, "list")) throw unknown_subcommand(call, "MODULE");
  write_modules(call.reply);
}

void save(const Call& call) {
  call.grant.require_all_filters();
  snapshot(call.services);
  call.reply.ok();
}

void bgsave(const Call& call) {
  if (call.command.size() > (call.command.has(1, "schedule") ? 2 : 1)) throw syntax_error();
  call.grant.require_all_filters();
  call.engine().require_ready();
  Services& services = call.services;
  if (services.is_saving.exchange(true)) {
    throw Refusal("ERR Background save already in progress", engine::Code::kConflict);
  }
  const auto work = [&services] {
    try {
      snapshot(services);
    } catch (const std::exception&) {
      // The store has logged it, and raises an alert.
      monitor::count_error(engine::Error::current().code());
    }
  };
  call.loop.offload(net::Lane::kSlow, work, [&services] { services.is_saving = false; });
  call.reply.status("Background saving started");
}

}  // namespace bloomgate::resp
