#include <algorithm>

#include <fmt/format.h>

#include "service/resp/handlers.h"

namespace bloomgate::resp {
namespace {

constexpr std::size_t kLongestClientName = 1024;

// Any user name will do, since a token says all.
void check_password(const Call& call, std::string_view password) {
  if (call.services.tokens == nullptr) return;
  if (net::Tokens::Cache().find(*call.services.tokens, password).role == net::Role::kNone) {
    throw Refusal("WRONGPASS invalid username-password pair or user is disabled.",
                  engine::Code::kUnauthenticated);
  }
}

std::string_view checked_client_name(std::string_view name) {
  if (name.size() <= kLongestClientName &&
      std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~'; })) {
    return name;
  }
  throw Refusal("ERR Client names cannot contain spaces, newlines or special characters.");
}

void describe_server(const Reply& reply, const Client& client) {
  const auto text = [&](std::string_view name, std::string_view value) {
    reply.string(name);
    reply.string(value);
  };
  reply.map(7);
  text("server", "redis");
  text("version", kRedisVersion);
  reply.string("proto");
  reply.integer(client.is_resp3 ? 3 : 2);
  reply.string("id");
  reply.count(client.id);
  text("mode", "standalone");
  text("role", "master");
  reply.string("modules");
  write_modules(reply);
}

}  // namespace

void ping(const Call& call) {
  if (call.command.size() > 2) throw wrong_arity("ping");
  call.engine().require_ready();
  call.command.size() == 2 ? call.reply.string(call.command[1]) : call.reply.status("PONG");
}

void echo(const Call& call) { call.reply.string(call.command[1]); }

void quit(const Call& call) {
  call.client.has_quit = true;
  call.reply.ok();
}

void auth(const Call& call) {
  if (call.command.size() > 3) throw syntax_error();
  if (call.command.size() == 2 && call.services.tokens == nullptr) {
    throw Refusal(
        "ERR AUTH <password> called without any password configured for the default user. "
        "Are you sure your configuration is correct?");
  }
  const std::string_view password = call.command[call.command.size() - 1];
  check_password(call, password);
  if (call.services.tokens != nullptr) call.client.token = password;
  call.reply.ok();
}

void hello(const Call& call) {
  const Command& command = call.command;
  Client changed = call.client;
  if (command.size() > 1) {
    const std::optional<std::int64_t> version = command.integer(1);
    if (!version) throw Refusal("ERR Protocol version is not an integer or out of range");
    if (*version != 2 && *version != 3) throw Refusal("NOPROTO unsupported protocol version");
    changed.is_resp3 = *version == 3;
  }
  bool is_known = call.grant.role != net::Role::kNone;
  for (std::size_t index = 2; index < command.size(); ++index) {
    if (command.has(index, "auth") && index + 2 < command.size()) {
      index += 2;
      check_password(call, command[index]);
      if (call.services.tokens != nullptr) changed.token = command[index];
      is_known = true;
    } else if (command.has(index, "setname") && index + 1 < command.size()) {
      changed.name = checked_client_name(command[++index]);
    } else {
      throw Refusal(fmt::format("ERR Syntax error in HELLO option '{:.128}'", command[index]));
    }
  }
  if (!is_known) call.grant.require(net::Role::kRead);
  call.client = changed;
  describe_server(Reply(call.reply.out(), changed.is_resp3), changed);
}

void select(const Call& call) {
  const std::optional<std::int64_t> database = call.command.integer(1);
  if (!database) throw not_an_integer();
  if (*database != 0) throw Refusal("ERR DB index is out of range");
  call.reply.ok();
}

void client(const Call& call) {
  const Command& command = call.command;
  const auto is = [&](std::string_view subcommand, std::size_t arguments) {
    if (command.has(1, subcommand) && command.size() != arguments + 2) {
      throw wrong_arity(fmt::format("client|{}", subcommand));
    }
    return command.has(1, subcommand);
  };
  if (is("id", 0)) return call.reply.count(call.client.id);
  if (is("getname", 0)) {
    return call.client.name.empty() ? call.reply.null() : call.reply.string(call.client.name);
  }
  if (is("info", 0) || is("list", 0)) {
    return call.reply.string(fmt::format("id={} name={} db=0 user=default resp={}\n",
                                         call.client.id, call.client.name,
                                         call.client.is_resp3 ? 3 : 2));
  }
  if (is("setname", 1)) {
    call.client.name = checked_client_name(command[2]);
  } else if (!is("setinfo", 2) && !is("no-evict", 1) && !is("no-touch", 1)) {
    throw unknown_subcommand(call, "CLIENT");
  }
  call.reply.ok();
}

}  // namespace bloomgate::resp
