#include "service/storage/change.h"

#include "filter/format_version.h"

namespace bloomgate::storage {
namespace {

using filter::ByteReader;
using filter::ByteWriter;
using filter::FormatError;
using std::chrono::milliseconds;

constexpr std::uint32_t kHasSecret = 1;
constexpr std::uint32_t kHasDescription = 2;
constexpr std::uint32_t kClears = 4;
constexpr std::uint32_t kHasNewLayers = 8;
constexpr std::uint32_t kDeletesFilter = 16;
constexpr std::uint32_t kHasExpiredLayers = 32;
constexpr std::uint32_t kHasAttachment = 64;
constexpr std::uint32_t kReplaces = 128;
constexpr std::uint32_t kHasReceipt = 256;
constexpr std::uint32_t kEditShift = 9;
constexpr std::uint32_t kHasPosition = 2048;
constexpr std::uint32_t kAllParts = 2 * kHasPosition - 1;

constexpr std::uint8_t kRenews = 1;
constexpr std::uint8_t kIsPartitioned = 2;

template <typename T>
std::span<const T> view_as(std::string_view aligned_bytes) {
  return {reinterpret_cast<const T*>(aligned_bytes.data()), aligned_bytes.size() / sizeof(T)};
}

}  // namespace

void Description::encode(ByteWriter& out) const {
  out.put_text(name);
  out.put(settings.capacity);
  out.put(settings.fpr);
  out.put(settings.when_full);
  out.put(settings.max_memory);
  out.put(std::int64_t{settings.ttl.count()});
  out.put(settings.kind);
  out.put(std::int64_t{settings.window.count()});
  out.put(static_cast<std::uint8_t>((settings.renew ? kRenews : 0) |
                                    (settings.partitions > 0 ? kIsPartitioned : 0)));
  settings.key_rules.encode(out);
  out.put(settings.expansion);
  out.put(declaration_checksum);
  out.put(std::int64_t{expires_at.value_or(Time()).time_since_epoch().count()});
  if (settings.partitions == 0) return;
  out.put(settings.partitions);
  out.put(partitions_id);
}

Description Description::decode(ByteReader& in) {
  Description description;
  description.name = in.get_text();
  config::FilterSettings& settings = description.settings;
  settings.capacity = in.get<std::uint64_t>();
  settings.fpr = in.get<double>();
  settings.when_full = in.get_known(config::WhenFull::kDegrade, "the filter", "when_full");
  settings.max_memory = in.get<std::uint64_t>();
  settings.ttl = milliseconds(in.get<std::int64_t>());
  settings.kind = filter::read_known_enum<filter::Kind>(in, "kind");
  settings.window = milliseconds(in.get<std::int64_t>());
  const auto switches =
      in.get_known<std::uint8_t>(kRenews | kIsPartitioned, "the filter", "switches");
  settings.renew = (switches & kRenews) != 0;
  settings.key_rules = filter::KeyRules::decode(in);
  settings.expansion = in.get<std::uint32_t>();
  description.declaration_checksum = in.get<std::uint64_t>();
  if (const auto expiry = in.get<std::int64_t>(); expiry != 0) {
    description.expires_at = Time(milliseconds(expiry));
  }
  if ((switches & kIsPartitioned) != 0) {
    settings.partitions = in.get<std::uint32_t>();
    description.partitions_id = in.get<std::uint64_t>();
  }
  try {
    settings.check();
  } catch (const config::SettingError& error) {
    throw FormatError(error.what());
  }
  return description;
}

void Receipt::encode(ByteWriter& out) const {
  out.put(id);
  out.put(fingerprint);
  out.put(std::int64_t{made_at.time_since_epoch().count()});
  out.put_text(answer_bits);
}

Receipt Receipt::decode(ByteReader& in) {
  return {in.get<filter::Digest>(), in.get<std::uint64_t>(),
          Time(milliseconds(in.get<std::int64_t>())), std::string(in.get_text())};
}

std::uint64_t Change::get_new_layer_bytes() const {
  std::uint64_t bytes = 0;
  for (const filter::LayerShape& shape : new_layers) bytes += shape.memory_bytes();
  return bytes;
}

void Change::encode(std::string& fields) const {
  fields.clear();
  ByteWriter out(fields);
  out.put((secret ? kHasSecret : 0) | (description ? kHasDescription : 0) | (clears ? kClears : 0) |
          (new_layers.empty() ? 0 : kHasNewLayers) | (deletes_filter ? kDeletesFilter : 0) |
          (expired_layers > 0 ? kHasExpiredLayers : 0) | (attachment ? kHasAttachment : 0) |
          (replaces ? kReplaces : 0) | (receipt ? kHasReceipt : 0) | (position ? kHasPosition : 0) |
          static_cast<std::uint32_t>(edit) << kEditShift);
  out.put_count(placements.size());
  fields += filter::bytes_of(placements);
  if (secret) out.put(*secret);
  if (description) description->encode(out);
  if (!new_layers.empty()) out.put_count(new_layers.size());
  for (const filter::LayerShape& shape : new_layers) shape.encode(out);
  if (expired_layers > 0) out.put(expired_layers);
  if (attachment) out.put(*attachment);
  if (replaces) out.put(*replaces);
  if (receipt) receipt->encode(out);
  if (position) out.put(*position);
  fields.resize((fields.size() + kRecordAlignment - 1) / kRecordAlignment * kRecordAlignment);
}

Change Change::decode(const Record& record) {
  ByteReader in(record.fields);
  const auto parts = in.get_known(kAllParts, "a log record", "parts");
  const std::uint32_t edit = (parts & ~kHasPosition) >> kEditShift;
  if (edit > static_cast<std::uint32_t>(filter::Edit::kRemove)) {
    throw filter::VersionError("a log record", "edit", edit);
  }
  Change change;
  change.edit = static_cast<filter::Edit>(edit);
  change.clears = (parts & kClears) != 0;
  change.deletes_filter = (parts & kDeletesFilter) != 0;
  change.placements = view_as<Placement>(in.take(in.get_count() * sizeof(Placement)));
  if ((parts & kHasSecret) != 0) change.secret = in.get<filter::Secret>();
  if ((parts & kHasDescription) != 0) change.description = Description::decode(in);
  for (auto left = (parts & kHasNewLayers) != 0 ? in.get_count() : 0; left > 0; --left) {
    change.new_layers.push_back(filter::LayerShape::decode(in));
  }
  if ((parts & kHasExpiredLayers) != 0) change.expired_layers = in.get<std::uint32_t>();
  if ((parts & kHasAttachment) != 0) change.attachment = in.get<std::uint64_t>();
  if ((parts & kReplaces) != 0) change.replaces = in.get<std::uint64_t>();
  if ((parts & kHasReceipt) != 0) change.receipt = Receipt::decode(in);
  if ((parts & kHasPosition) != 0) change.position = in.get<Position>();
  if (change.receipt && change.position) change.receipt->sequence = change.position->sequence;
  change.digests = view_as<filter::Digest>(record.data);

  std::uint64_t placed = 0;
  for (const Placement& placement : change.placements) placed += placement.count;
  if (placed != change.digests.size()) throw FormatError("a record miscounts its digests");
  if (change.secret && !change.description) {
    throw FormatError("a record creates a filter without describing it");
  }
  return change;
}

}  // namespace bloomgate::storage
