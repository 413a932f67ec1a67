#include "service/resp/call.h"

namespace bloomgate::resp {

engine::StatePtr Call::find(std::string_view filter_name) const {
  try {
    return engine().info(filter_name);
  } catch (const engine::Error& error) {
    if (error.code() != engine::Code::kNotFound) throw;
    return nullptr;
  }
}

std::size_t Call::count_filters() const {
  if (grant.prefix.empty()) return engine().get_filter_count();
  return engine().list({.prefix = grant.prefix}).size();
}

void Call::require_running() const {
  if (!services.stopping.stop_requested()) return;
  throw engine::Error(engine::Code::kUnavailable, "the server is shutting down");
}

engine::StatePtr require_filter(const Call& call, Family family) {
  engine::StatePtr state = call.engine().info(call.command[1]);
  if (family_of(*state) != family) throw wrong_type();
  return state;
}

}  // namespace bloomgate::resp
