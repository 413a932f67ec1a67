#include "service/storage/sealed.h"

#include "filter/bytes.h"
#include "filter/digest.h"

namespace bloomgate::storage {

std::string seal(std::string_view magic, std::string_view body, std::uint32_t version) {
  std::string block(magic);
  filter::ByteWriter out(block);
  out.put(version);
  block += body;
  out.put(filter::checksum(block));
  return block;
}

std::optional<std::string_view> unseal(std::string_view magic, std::string_view block,
                                       std::string_view path, std::uint32_t max_version) {
  if (block.size() < kSealBytes || !block.starts_with(magic)) return std::nullopt;
  filter::ByteReader in(block.substr(magic.size()));
  const auto version = in.get<std::uint32_t>();
  const std::string_view body = in.take(block.size() - kSealBytes);
  const std::string_view covered = block.substr(0, block.size() - sizeof(std::uint64_t));
  if (in.get<std::uint64_t>() != filter::checksum(covered)) return std::nullopt;
  if (version == 0 || version > max_version) throw filter::VersionError(path, version);
  return body;
}

std::uint32_t get_sealed_version(std::string_view block) {
  return filter::ByteReader(block.substr(kMagicBytes)).get<std::uint32_t>();
}

}  // namespace bloomgate::storage
