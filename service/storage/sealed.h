#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The envelope of small stored blocks: an 8-byte magic, the format version, the body, a checksum.
namespace bloomgate::storage {

inline constexpr std::size_t kMagicBytes = 8;
inline constexpr std::size_t kSealBytes =
    kMagicBytes + sizeof(std::uint32_t) + sizeof(std::uint64_t);

std::string seal(std::string_view magic, std::string_view body, std::uint32_t version = 1);

/// The body, or nothing if the block is damaged. Throws filter::VersionError, naming `path`, unless
/// the block's version is from 1 to `max_version`.
std::optional<std::string_view> unseal(std::string_view magic, std::string_view block,
                                       std::string_view path, std::uint32_t max_version = 1);
/// For a block that unseal() has accepted.
std::uint32_t get_sealed_version(std::string_view block);

}  // namespace bloomgate::storage
