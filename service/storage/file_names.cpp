#include "service/storage/file_names.h"

#include <charconv>

#include <fmt/format.h>

namespace bloomgate::storage {
namespace {

std::uint64_t number_after(std::string_view name, std::size_t dash) {
  std::uint64_t number = 0;
  if (dash < name.size()) std::from_chars(&name[dash] + 1, name.data() + name.size(), number);
  return number;
}

// The number at the end of `name`, if `make_name` turns it into that name.
std::optional<std::uint64_t> parse_numbered_name(std::string_view name,
                                                 std::string (*make_name)(std::uint64_t)) {
  const std::uint64_t number = number_after(name, name.rfind('-'));
  return name == make_name(number) ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string segment_name(std::uint64_t index) { return fmt::format("log-{:010}", index); }

std::optional<std::uint64_t> parse_segment_name(std::string_view name) {
  return parse_numbered_name(name, segment_name);
}

std::string attachment_name(std::uint64_t number) { return fmt::format("attachment-{}", number); }

std::optional<std::uint64_t> parse_attachment_name(std::string_view name) {
  return parse_numbered_name(name, attachment_name);
}

std::string make_pack_name(std::uint64_t number) { return fmt::format("filter-pack-{}", number); }

std::optional<std::uint64_t> parse_pack_name(std::string_view name) {
  return parse_numbered_name(name, make_pack_name);
}

std::string make_run_name(std::uint64_t number) {
  return fmt::format("log-idempotency-{}", number);
}

std::optional<std::uint64_t> parse_run_name(std::string_view name) {
  return parse_numbered_name(name, make_run_name);
}

std::string snapshot_name(SnapshotId id) {
  return fmt::format("filter-{}-{}", id.filter_id, id.number);
}

std::optional<SnapshotId> parse_snapshot_name(std::string_view name) {
  const SnapshotId id{number_after(name, name.find('-')), number_after(name, name.rfind('-'))};
  return name == snapshot_name(id) ? std::optional(id) : std::nullopt;
}

}  // namespace bloomgate::storage
