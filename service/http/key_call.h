#pragma once

#include <cstdint>
#include <string>

#include "service/http/key_request.h"
#include "service/http/routes.h"

namespace bloomgate::http {

/// Whether the request is small and needs no record of its own.
inline bool can_join_run(const Request& request, monitor::Operation operation) {
  return request.body.size() <= kSmallBodyBytes &&
         (!request.idempotency_key || operation == monitor::Operation::kCheck);
}

/// Runs an add, check or remove from its body to its reply, which it appends to `out`. This is for
/// requests that cannot join a run or that create their filter, so it may block.
void run_key_call(const Call& call, monitor::Operation operation, const Framing& framing,
                  engine::Budget& buffers, std::string& out);

/// The refusal for a request that would not fit even with all of `buffers` to itself.
engine::Error too_large_for_buffers(std::uint64_t bytes, const engine::Budget& buffers);

}  // namespace bloomgate::http
