#pragma once

#include "service/resp/call.h"

// One function for each command that carries no keys (docs/redis.md). They refuse by throwing.
namespace bloomgate::resp {

// Filters.
template <Family>
void reserve(const Call& call);
void bf_card(const Call& call);
void bf_info(const Call& call);
void cf_count(const Call& call);
void cf_info(const Call& call);

// Dumps.
template <Family>
void scan_dump(const Call& call);
template <Family>
void load_chunk(const Call& call);

// The key space, in which each filter is a key.
void del(const Call& call);
void exists(const Call& call);
void type(const Call& call);
void keys(const Call& call);
void scan(const Call& call);
void rename(const Call& call);
void expire(const Call& call);
void ttl(const Call& call);
void persist(const Call& call);
void dbsize(const Call& call);
void flush(const Call& call);

// The connection.
void ping(const Call& call);
void echo(const Call& call);
void quit(const Call& call);
void auth(const Call& call);
void hello(const Call& call);
void select(const Call& call);
void client(const Call& call);

// The server.
void command(const Call& call);
void configuration(const Call& call);
void info(const Call& call);
void modules(const Call& call);
void save(const Call& call);
void bgsave(const Call& call);

// Shared by the above.

/// The version of Redis whose commands these are. Clients choose what to send by it.
inline constexpr std::string_view kRedisVersion = "8.0.0";
void write_modules(const Reply& reply);
Refusal unknown_subcommand(const Call& call, std::string_view command_name);

}  // namespace bloomgate::resp
