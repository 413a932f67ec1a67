#include "service/cluster/proposal.h"

namespace bloomgate::cluster {
namespace {

using filter::ByteReader;
using filter::ByteWriter;

}  // namespace

// The change comes first, where its arrays are aligned.
std::string Proposal::encode() const {
  std::string fields;
  change.encode(fields);
  std::string bytes;
  bytes.reserve(fields.size() + change.digests.size_bytes() + name.size() + 64);
  ByteWriter out(bytes);
  out.put_count(fields.size());
  out.put_count(change.digests.size_bytes());
  bytes.append(fields).append(filter::bytes_of(change.digests));
  out.put_text(name);
  out.put(filter_id);
  out.put(static_cast<std::uint8_t>(shape ? 1 : 0));
  out.put(shape.value_or(based_on));
  out.put(std::int64_t{now.time_since_epoch().count()});
  out.put(static_cast<std::uint8_t>(renew ? 1 + *renew : 0));
  return bytes;
}

Proposal Proposal::decode(std::string_view bytes) {
  ByteReader in(bytes);
  const std::uint32_t fields_bytes = in.get_count();
  const std::uint32_t data_bytes = in.get_count();
  if (fields_bytes % storage::kRecordAlignment != 0)
    throw filter::FormatError("a proposal is askew");
  Proposal proposal;
  proposal.change =
      storage::Change::decode({.fields = in.take(fields_bytes), .data = in.take(data_bytes)});
  proposal.name = in.get_text();
  proposal.filter_id = in.get<std::uint64_t>();
  if (in.get_known<std::uint8_t>(1, "a proposal", "has_shape") != 0) {
    proposal.shape = in.get<std::uint64_t>();
  } else {
    proposal.based_on = in.get<std::uint64_t>();
  }
  proposal.now = storage::Time(std::chrono::milliseconds(in.get<std::int64_t>()));
  const auto renew = in.get_known<std::uint8_t>(2, "a proposal", "renew");
  if (renew != 0) proposal.renew = renew == 2;
  return proposal;
}

std::uint64_t shape_of(const engine::FilterState& state) {
  std::string bytes;
  ByteWriter out(bytes);
  state.description.encode(out);
  for (const auto& layer : state.filter.layers()) layer->shape().encode(out);
  return filter::checksum(bytes);
}

std::string Envelope::encode() const {
  std::string bytes;
  ByteWriter out(bytes);
  out.put(large_proposal);
  out.put(attachment);
  out.put_text(proposal);
  return bytes;
}

Envelope Envelope::decode(std::string_view bytes) {
  ByteReader in(bytes);
  Envelope envelope;
  envelope.large_proposal = in.get<Blob>();
  envelope.attachment = in.get<Blob>();
  envelope.proposal = in.get_text();
  return envelope;
}

}  // namespace bloomgate::cluster
