#include "service/http/key_call.h"

#include <fmt/format.h>

#include "service/http/key_reply.h"
#include "service/net/session.h"

namespace bloomgate::http {

namespace {

using monitor::Operation;

std::string_view idempotency_key_of(const Request& request) {
  constexpr std::size_t kMostBytes = 255;
  const std::string_view key = request.idempotency_key.value_or("");
  if (!request.idempotency_key || (!key.empty() && key.size() <= kMostBytes)) return key;
  throw engine::Error(engine::Code::kInvalid, "an Idempotency-Key must have 1 to 255 bytes");
}

}  // namespace

engine::Error too_large_for_buffers(std::uint64_t bytes, const engine::Budget& buffers) {
  return {engine::Code::kTooLarge,
          fmt::format("this request needs {} of memory and all requests together may have {}; send "
                      "smaller batches or raise --max-buffered",
                      config::format_size(bytes), config::format_size(buffers.limit()))};
}

void run_key_call(const Call& call, Operation operation, const Framing& framing,
                  engine::Budget& buffers, std::string& out) {
  engine::Reservation memory(buffers);
  engine::KeyBatch batch;
  if (call.request.body.size() > kSmallBodyBytes) {
    const KeyCost cost = estimate_cost(call.request);
    const std::uint64_t with_body = cost.most_bytes + call.request.body.size();
    if (with_body > buffers.limit()) throw too_large_for_buffers(with_body, buffers);
    if (!memory.try_resize(cost.most_bytes)) throw net::buffers_are_full();
    batch.reserve(cost.most_keys);
  }
  KeyReply reply{operation, framing, {}};
  const auto fill = [&] {
    reply.form = read_keys(call.request, call.query, operation, batch);
    engine::KeyEdit edit = reply.form.edit;
    if (operation != Operation::kCheck) edit.idempotency_key = idempotency_key_of(call.request);
    return edit;
  };
  engine::Engine& engine = *call.services.engine;
  if (operation == Operation::kCheck) {
    if (!engine.open(call.name, batch)) throw engine.not_found(call.name);
    fill();
    engine.check(batch);
  } else {
    engine.edit_by_name(call.name, batch, operation == Operation::kAdd && may_create(call.query),
                        fill);
  }
  monitor::count_keys(operation, batch.answers());
  reply.write(out, batch.answers());
}

}  // namespace bloomgate::http
