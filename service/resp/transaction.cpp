#include "service/resp/transaction.h"

#include <algorithm>
#include <utility>

#include "service/net/session.h"

namespace bloomgate::resp {

void Transaction::control(std::string_view name, const Reply& reply) {
  if (name == "multi") {
    if (std::exchange(is_queueing_, true)) throw Refusal("ERR MULTI calls can not be nested");
    return reply.ok();
  }
  if (!std::exchange(is_queueing_, false)) {
    throw Refusal(name == "exec" ? "ERR EXEC without MULTI" : "ERR DISCARD without MULTI");
  }
  if (name == "exec" && !is_spoilt_) return reply.array(commands_);
  reset();
  if (name == "exec") throw Refusal("EXECABORT Transaction discarded because of previous errors.");
  reply.ok();
}

void Transaction::queue(const Command& command) {
  if (is_spoilt_) return;
  const Reply encoder(bytes_, false);
  encoder.array(command.size());
  for (std::size_t index = 0; index < command.size(); ++index) encoder.string(command[index]);
  ++commands_;
  constexpr std::size_t kFree = net::InputBuffer::kFreeBytes;
  if (memory_.try_resize(std::max(bytes_.size(), kFree) - kFree)) return;
  reset();
  throw net::buffers_are_full();
}

void Transaction::consume(std::size_t bytes) {
  done_ += bytes;
  if (done_ == bytes_.size()) reset();
}

void Transaction::reset() {
  bytes_.clear();
  bytes_.shrink_to_fit();
  memory_.resize(0);
  commands_ = done_ = 0;
  is_spoilt_ = false;
}

}  // namespace bloomgate::resp
