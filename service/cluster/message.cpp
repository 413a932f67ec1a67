#include "service/cluster/message.h"

#include "filter/bytes.h"
#include "filter/digest.h"

namespace bloomgate::cluster {
namespace {

constexpr std::uint32_t kVersion = 1;

}  // namespace

std::string Message::encode() const {
  std::string bytes;
  bytes.reserve(body.size() + 64);
  filter::ByteWriter out(bytes);
  out.put(kVersion);
  out.put(type);
  out.put(writer);
  out.put(number);
  out.put(fence);
  out.put_text(body);
  out.put(filter::checksum(bytes));
  return bytes;
}

Message Message::decode(std::string_view bytes) {
  Message message;
  const std::string_view covered = bytes.substr(0, bytes.size() - sizeof message.id);
  message.id = filter::checksum(covered);
  if (bytes.substr(covered.size()) != filter::bytes_of(message.id)) {
    throw filter::FormatError("a message in the stream is damaged, or not bloomgate's");
  }
  filter::ByteReader in(covered);
  if (const auto version = in.get<std::uint32_t>(); version != kVersion) {
    throw filter::VersionError("a message in the stream", version);
  }
  message.type = in.get_known(MessageType::kSnapshot, "a message in the stream", "type");
  message.writer = in.get<std::uint64_t>();
  message.number = in.get<std::uint64_t>();
  message.fence = in.get<std::uint64_t>();
  message.body = in.get_text();
  return message;
}

}  // namespace bloomgate::cluster
