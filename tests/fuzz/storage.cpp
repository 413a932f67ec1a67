// The harnesses add the checksums to what the fuzzer makes, or it would never get past them.
#include <algorithm>
#include <array>

#include "filter/window.h"
#include "service/storage/log_reader.h"
#include "service/storage/snapshot.h"
#include "service/storage/sync_mark.h"
#include "tests/fuzz/memory_folder.h"
#include "tests/fuzz/targets.h"

namespace bloomgate::fuzz {
namespace {

using namespace storage;
using filter::bytes_of;
using filter::checksum;

constexpr std::uint64_t kStore = 7;
constexpr SnapshotId kSnapshotId{1, 1};
constexpr Time kNow{std::chrono::hours(1000)};
constexpr filter::LayerShape kShape{filter::Kind::kBloom, 100, 0.005, 0, 2, 2, 1, 6};

std::string_view take(std::string_view& input, std::size_t size) {
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(taken.size());
  return taken;
}

std::uint8_t take_byte(std::string_view& input) {
  return input.empty() ? 0 : static_cast<std::uint8_t>(take(input, 1)[0]);
}

// The input is the sync mark's two numbers, then steps, each a byte and its operands.
enum Step : std::uint8_t { kRecord, kNextSegment, kSkipNumber, kGarbage, kFlip, kCut, kSteps };

class LogScript final : public LogVisitor {
 public:
  explicit LogScript(std::string_view input) : input_(input) {
    mark_.segment = 1 + take_byte(input_) % 4U;
    mark_.record = take_byte(input_);
    const SyncMarkWriter writer(folder_, kStore, mark_);
    start_segment();
    while (!input_.empty()) step(static_cast<Step>(take_byte(input_) % kSteps));
  }

  void check() {
    const LogEnd end = read_log(folder_, {.store_id = kStore}, *this);
    require(end.last_record == accounted_ && accounted_ >= mark_.record);
    if (is_intact_ && mark_.record <= number_ && mark_.segment <= segment_) {
      require(!has_damage_ && accounted_ == number_);
    }
  }

 private:
  // Every number is delivered as it was written, or else reported as lost.
  void on_record(const Record& record) override {
    require(record.number == ++accounted_);
    require(written_.at(record.number) == std::string(record.fields).append(record.data));
    try {
      const Change change = Change::decode(record);
      std::string fields;
      change.encode(fields);
      std::string again;
      Change::decode({.fields = fields, .data = record.data}).encode(again);
      require(again == fields);
    } catch (const filter::FormatError& error) {
      require_printable(error.what());
    } catch (const filter::VersionError& error) {
      require_printable(error.what());
    }
  }

  void on_damage(const Finding& finding, std::optional<std::uint64_t> last_lost) override {
    require(!finding.file.empty() && (!last_lost || *last_lost > accounted_));
    accounted_ = last_lost.value_or(accounted_);
    has_damage_ = true;
  }

  void step(Step step) {
    is_intact_ = is_intact_ && step <= kNextSegment;
    std::string& file = folder_.files[segment_name(segment_)];
    if (step == kRecord) append_record(file);
    if (step == kNextSegment && segment_ < 4) start_segment();
    if (step == kSkipNumber) ++number_;
    if (step == kGarbage) file += take(input_, take_byte(input_));
    if (step == kFlip && !file.empty())
      file[file.size() - 1 - take_byte(input_) % file.size()] ^= 1;
    if (step == kCut) file.resize(file.size() - take_byte(input_) % (file.size() + 1));
  }

  void start_segment() {
    ++segment_;
    folder_.files[segment_name(segment_)] = encode_segment_header({kStore, segment_});
  }

  std::string take_words() {
    const std::size_t size = take_byte(input_) % 64 * kRecordAlignment;
    std::string words(take(input_, size));
    words.resize(size);
    return words;
  }

  void append_record(std::string& file) {
    const std::string fields = take_words();
    const std::string data = take_words();
    RecordHeader header{++number_,
                        1,
                        static_cast<std::uint32_t>(fields.size()),
                        static_cast<std::uint32_t>(data.size()),
                        body_checksum(fields, data),
                        0};
    header.header_checksum = header.expected_checksum(kStore);
    file.append(bytes_of(header)).append(written_[number_] = fields + data);
  }

  std::string_view input_;
  MemoryFolder folder_;
  SyncMark mark_;
  std::uint64_t segment_ = 0;
  std::uint64_t number_ = 0;
  std::map<std::uint64_t, std::string> written_;
  bool is_intact_ = true;
  std::uint64_t accounted_ = 0;
  bool has_damage_ = false;
};

void run_log(std::string_view input) { LogScript(input).check(); }

std::string record_step(const Change& change) {
  std::string fields;
  change.encode(fields);
  std::string step(1, kRecord);
  for (const std::string_view part : {std::string_view(fields), bytes_of(change.digests)}) {
    step.append(1, static_cast<char>(part.size() / kRecordAlignment)).append(part);
  }
  return step;
}

std::vector<std::string> log_seeds() {
  const Placement placement{0, 1};
  const filter::Digest digest{1, 2};
  const std::string add = record_step({.placements = {&placement, 1}, .digests = {&digest, 1}});
  const std::string create = record_step(
      {.secret = filter::Secret(), .description = Description{"a"}, .new_layers = {kShape}});
  const std::string erase = record_step({.deletes_filter = true});
  const std::string all_parts = record_step(
      {.replaces = 2,
       .expired_layers = 1,
       .new_layers = {filter::Filter(0.01, filter::Kind::kCuckoo).plan_first_layer(9, true)},
       .attachment = 3,
       .edit = filter::Edit::kRemove});
  const std::string mark = {1, 3};
  return {mark + all_parts, mark + create + add + char{kNextSegment} + erase,
          mark + add + std::string{kFlip, 9} + add + char{kNextSegment} + add + erase +
              std::string{kCut, 3}};
}

// The input is a byte that counts the bytes of each shard's extra, those bytes, and the header's
// fields after the secret. The fields also fill the shards, over and over.
std::optional<std::string> image_from(std::string_view input) {
  constexpr std::uint64_t kMostBytes = 64 << 10;
  const std::string_view extra = take(input, take_byte(input));
  std::string image = "BGFILTER";
  filter::ByteWriter out(image);
  out.put(std::uint32_t{1});
  out.put_text(std::string(sizeof(filter::Secret), 's').append(input));
  std::uint64_t seed = checksum(image);
  out.put(seed);

  const filter::ImageReader reader([rest = std::string_view(image)](std::span<char> to) mutable {
    return take(rest, to.size()).copy(to.data(), to.size());
  });
  for (const filter::LayerShape& shape : reader.header().layers) {
    if (image.size() + shape.bytes() > kMostBytes) return std::nullopt;
    std::string lines;
    while (lines.size() < shape.shard_bytes()) lines += input;
    lines.resize(shape.shard_bytes());
    for (std::uint32_t shard = 0; shard < shape.shards; ++shard) {
      const auto word = filter::ByteReader(lines).get<std::uint64_t>();
      std::array<std::uint64_t, 4> trailer{(word >> shard % 64) % (9 * lines.size()), word,
                                           extra.size(), 0};
      trailer[3] = checksum(lines, checksum(extra, checksum(bytes_of(trailer), ++seed)));
      image.append(lines).append(bytes_of(trailer)).append(extra);
    }
  }
  return image;
}

Snapshot load(Folder& folder, const filter::ImageReader::DamageHandler& keep_damaged = {}) {
  SnapshotFile file(folder, snapshot_name(kSnapshotId));
  file.expect(kStore, kSnapshotId);
  file.read_layers(keep_damaged);
  return file.snapshot();
}

void grow(Snapshot& snapshot) {
  filter::Filter& layers = snapshot.filter;
  if (layers.kind() == filter::Kind::kCounting || layers.layers().size() == filter::kMaxLayers)
    return;
  const std::chrono::milliseconds window = snapshot.description.settings.window;
  layers.append(window.count() > 0 ? filter::Window(window).plan_layer(layers, 10, kNow)
                                   : layers.plan_next_layer(10));
}

// Whatever loads must work as a filter, and load again once it is saved.
// NOLINTNEXTLINE(performance-unnecessary-value-param): grow() changes it.
void use(Snapshot snapshot) {
  const double rate = snapshot.filter.estimated_rate();
  require(rate >= 0 && rate <= 1 + 1e-9);
  grow(snapshot);
  const std::array<filter::Digest, 3> digests = {
      {{0, 0}, {UINT64_MAX, UINT64_MAX}, filter::digest_of("a", snapshot.secret)}};
  for (const auto& layer : snapshot.filter.layers()) {
    std::array<std::uint8_t, digests.size()> answers{};
    layer->edit(filter::Edit::kInsert, digests, answers);
    if (snapshot.filter.kind() != filter::Kind::kBloom) {
      layer->edit(filter::Edit::kInsert, digests, answers);
      layer->edit(filter::Edit::kRemove, digests, answers);
    }
    answers = {};
    layer->find(digests, answers, 1);
    require(std::ranges::count(answers, 0) == 0);
  }
  MemoryFolder folder;
  write_snapshot(folder, snapshot_name(kSnapshotId), snapshot);
  require(load(folder).filter.capacity() == snapshot.filter.capacity());
}

void run_snapshot(std::string_view input) {
  MemoryFolder folder;
  std::string& file = folder.files[snapshot_name(kSnapshotId)];
  Snapshot snapshot;
  try {
    file = image_from(input).value_or("");
    snapshot = load(folder);
  } catch (const filter::FormatError& error) {
    return require_printable(error.what());
  } catch (const filter::VersionError& error) {
    return require_printable(error.what());
  }
  use(snapshot);
  if (snapshot.filter.layers().empty()) return;
  file.resize(file.size() - 1 - input.size() % 64);
  int damaged = 0;
  use(load(folder, [&](const auto&, auto) { ++damaged; }));
  require(damaged == 1);
}

std::string snapshot_seed(const config::FilterSettings& settings, std::string_view extra) {
  Snapshot snapshot{kStore,          kSnapshotId, 5,
                    {"a", settings}, {},          filter::Filter(settings.fpr, settings.kind)};
  if (settings.window.count() == 0)
    snapshot.filter.append(snapshot.filter.plan_first_layer(100, true));
  grow(snapshot);
  filter::ImageWriter image = snapshot.image();
  filter::ByteReader in(image.next().substr(12));
  return std::string(1, static_cast<char>(extra.size()))
      .append(extra)
      .append(in.get_text().substr(sizeof(filter::Secret)));
}

std::vector<std::string> snapshot_seeds() {
  const std::array<std::uint64_t, 6> overflow{1, 2, 0, 3, 4, 5};
  return {snapshot_seed({}, ""), snapshot_seed({.window = std::chrono::hours(1)}, ""),
          snapshot_seed({.when_full = config::WhenFull::kReject, .kind = filter::Kind::kCounting},
                        "doubts..copies.."),
          snapshot_seed({.kind = filter::Kind::kCuckoo}, bytes_of(overflow))};
}

std::string_view get_manifest_body(MemoryFolder& folder) {
  return unseal("BGMANIFE", folder.files[kManifestName], "", kManifestVersion).value();
}

// The input is the body inside the seal.
void run_manifest(std::string_view input) {
  MemoryFolder folder;
  folder.files[kManifestName] = seal("BGMANIFE", input, kManifestVersion);
  try {
    write_manifest(folder, read_manifest(folder).value());
  } catch (const filter::FormatError& error) {
    return require_printable(error.what());
  }
  require(input.starts_with(get_manifest_body(folder)));
}

std::vector<std::string> manifest_seeds() {
  MemoryFolder folder;
  write_manifest(folder, {.store_id = kStore,
                          .filters = {{1, 2, 3, "a", {1, 0, 500}}, {4, 0, 0, "bc"}},
                          .pack_sizes = {{1, 900}},
                          .idempotency_runs = {{.number = 5}}});
  return {std::string(get_manifest_body(folder))};
}

}  // namespace

const Target kLog{"log", run_log, log_seeds};
const Target kSnapshot{"snapshot", run_snapshot, snapshot_seeds};
const Target kManifest{"manifest", run_manifest, manifest_seeds};

}  // namespace bloomgate::fuzz
