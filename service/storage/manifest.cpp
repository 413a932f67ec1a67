#include "service/storage/manifest.h"

#include <array>
#include <unordered_map>

#include "filter/bytes.h"
#include "service/storage/file_names.h"
#include "service/storage/sealed.h"

namespace bloomgate::storage {
namespace {

constexpr std::string_view kMagic = "BGMANIFE";

// The fields in stored order, for reading and for writing.
auto numbers_of(auto& manifest) {
  return std::array{&manifest.store_id,          &manifest.next_filter_id,
                    &manifest.catalog_through,   &manifest.synced_through,
                    &manifest.log_start.segment, &manifest.log_start.record};
}

auto entry_numbers_of(auto& entry) {
  return std::array{&entry.filter_id, &entry.snapshot, &entry.complete_through};
}

}  // namespace

std::optional<Manifest> read_manifest(Folder& folder) {
  const std::optional<std::string> contents = folder.read_whole(kManifestName);
  if (!contents) return std::nullopt;
  const auto body = unseal(kMagic, *contents, folder.path_of(kManifestName), kManifestVersion);
  if (!body) throw filter::FormatError("it fails its checksum");
  filter::ByteReader in(*body);
  Manifest manifest{.version = get_sealed_version(*contents)};
  const bool is_version_1 = manifest.version == 1;
  for (std::uint64_t* number : numbers_of(manifest)) *number = in.get<std::uint64_t>();
  for (std::uint32_t left = in.get_count(); left > 0; --left) {
    Manifest::Entry& entry = manifest.filters.emplace_back();
    for (std::uint64_t* number : entry_numbers_of(entry)) *number = in.get<std::uint64_t>();
    entry.name = in.get_text();
    if (!is_version_1) entry.extent = in.get<PackExtent>();
  }
  manifest.receipts = in.get_text();
  for (std::uint32_t left = is_version_1 ? 0 : in.get_count(); left > 0; --left) {
    const auto number = in.get<std::uint64_t>();
    const auto pack = manifest.pack_sizes.emplace(number, in.get<std::uint64_t>());
    if (!pack.second || std::next(pack.first) != manifest.pack_sizes.end()) {
      throw filter::FormatError("its packs are not in ascending order");
    }
  }
  for (std::uint32_t left = is_version_1 ? 0 : in.get_count(); left > 0; --left) {
    manifest.idempotency_runs.push_back(in.get<IdempotencyRunInfo>());
  }
  if (!in.is_at_end()) manifest.position = in.get<Position>();
  return manifest;
}

void write_manifest(Folder& folder, const Manifest& manifest) {
  std::string body;
  filter::ByteWriter out(body);
  for (const std::uint64_t* number : numbers_of(manifest)) out.put(*number);
  out.put_count(manifest.filters.size());
  for (const Manifest::Entry& entry : manifest.filters) {
    for (const std::uint64_t* number : entry_numbers_of(entry)) out.put(*number);
    out.put_text(entry.name);
    out.put(entry.extent);
  }
  out.put_text(manifest.receipts);
  out.put_count(manifest.pack_sizes.size());
  for (const auto& [number, size] : manifest.pack_sizes) {
    out.put(number);
    out.put(size);
  }
  out.put_count(manifest.idempotency_runs.size());
  for (const IdempotencyRunInfo& run : manifest.idempotency_runs) out.put(run);
  if (manifest.position) out.put(*manifest.position);
  folder.replace(kManifestName, seal(kMagic, body, kManifestVersion));
}

void remove_leftovers(Folder& folder, const Manifest& manifest) {
  std::unordered_map<std::uint64_t, std::uint64_t> kept;
  for (const Manifest::Entry& entry : manifest.filters) {
    if (entry.extent.pack_number == 0) kept[entry.filter_id] = entry.snapshot;
  }
  for (const std::string& name : folder.list()) {
    const auto segment = parse_segment_name(name);
    const auto snapshot = parse_snapshot_name(name);
    const auto pack = parse_pack_name(name);
    if ((segment && *segment < manifest.log_start.segment) ||
        (pack && !manifest.pack_sizes.contains(*pack)) ||
        (snapshot && kept[snapshot->filter_id] != snapshot->number)) {
      folder.remove(name);
    }
  }
}

}  // namespace bloomgate::storage
