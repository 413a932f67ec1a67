#include "filter/image.h"

#include <algorithm>
#include <utility>

#include "filter/bytes.h"
#include "filter/cuckoo_sizing.h"
#include "filter/format_version.h"

namespace bloomgate::filter {
namespace {

constexpr std::string_view kMagic = "BGFILTER";
constexpr std::size_t kPreambleBytes = kMagic.size() + 2 * sizeof(std::uint32_t);
constexpr std::uint32_t kMaxDescriptionBytes = 1U << 20;

// A cuckoo shard in which every entry has copies needs a fifth of this.
constexpr std::uint64_t kMaxExtraBytes = std::uint64_t{16} << 20;

struct ShardTrailer {
  std::uint64_t items;
  std::uint64_t stamp;
  std::uint64_t extra_bytes;
  std::uint64_t checksum;
};

// The seed differs for each shard of each image, so a block that lands in the wrong place fails.
std::uint64_t shard_checksum(std::span<const char> lines, ShardTrailer trailer,
                             std::string_view extra, std::uint64_t seed) {
  trailer.checksum = 0;
  return checksum({lines.data(), lines.size()}, checksum(extra, checksum(bytes_of(trailer), seed)));
}

template <Plain T>
std::span<char> space_of(T& value) {
  return {reinterpret_cast<char*>(&value), sizeof value};
}

bool can_follow(const LayerShape& next, const LayerShape& previous) {
  return next.kind != Kind::kCounting && next.expires_at >= previous.expires_at &&
         (next.kind != Kind::kCuckoo || refines(next, previous));
}

ImageHeader decode_header(ByteReader in, std::uint32_t version) {
  ImageHeader header;
  header.secret = in.get<Secret>();
  header.target_rate = in.get<double>();
  header.kind = read_known_enum<Kind>(in, "kind");
  const std::uint32_t layers = in.get_count();
  const bool is_sound = layers <= kMaxLayers && header.target_rate > 0;
  if (!is_sound) throw FormatError("its header has an impossible value");
  for (std::uint32_t i = 0; i < layers; ++i) {
    const LayerShape shape = LayerShape::decode(in);
    if (shape.kind != header.kind || (i > 0 && !can_follow(shape, header.layers.back()))) {
      throw FormatError("its layers do not belong together");
    }
    header.layers.push_back(shape);
  }
  header.metadata = in.get_text();
  header.key_rules = KeyRules::decode(in);
  if (version != get_format_version(header.kind, header.key_rules.normalize)) {
    throw VersionError("the filter", version);
  }
  return header;
}

}  // namespace

std::uint64_t ImageHeader::bytes() const {
  std::uint64_t total = 0;
  for (const LayerShape& shape : layers) total += shape.bytes();
  return total;
}

ImageWriter::ImageWriter(Filter filter, const Secret& secret, std::string_view metadata,
                         const KeyRules& key_rules)
    : filter_(std::move(filter)), piece_(kMagic) {
  std::string description;
  ByteWriter fields(description);
  fields.put(secret);
  fields.put(filter_.target_rate());
  fields.put(filter_.kind());
  fields.put_count(filter_.layers().size());
  for (const auto& layer : filter_.layers()) layer->shape().encode(fields);
  fields.put_text(metadata);
  key_rules.encode(fields);

  ByteWriter out(piece_);
  out.put(get_format_version(filter_.kind(), key_rules.normalize));
  out.put_text(description);
  seed_ = checksum(piece_);
  out.put(seed_);
}

std::string_view ImageWriter::next(std::uint64_t stamp) {
  if (!std::exchange(header_sent_, true)) return piece_;
  if (layer_ == filter_.layers().size()) return {};
  const Layer& layer = *filter_.layers()[layer_];
  piece_.resize(layer.shape().shard_bytes());
  const ShardState state = layer.copy_shard(shard_, piece_);
  // A file from elsewhere may have come with the highest count that a reader accepts.
  ShardTrailer trailer{std::min<std::uint64_t>(state.items, piece_.size() * 8), stamp,
                       state.extra.size(), 0};
  trailer.checksum = shard_checksum(piece_, trailer, state.extra, ++seed_);
  ByteWriter(piece_).put(trailer);
  piece_ += state.extra;
  if (++shard_ == layer.shape().shards) {
    shard_ = 0;
    ++layer_;
  }
  return piece_;
}

void ImageWriter::skip_shards(std::uint64_t count) {
  seed_ += count;
  count += shard_;
  for (const auto layers = filter_.layers();
       layer_ < layers.size() && count >= layers[layer_]->shape().shards; ++layer_) {
    count -= layers[layer_]->shape().shards;
  }
  shard_ = static_cast<std::uint32_t>(count);
}

ImageReader::ImageReader(Source source) : source_(std::move(source)) {
  std::string bytes(kPreambleBytes, '\0');
  if (!read(bytes) || !bytes.starts_with(kMagic)) {
    throw ImageDamage(0, "it does not start like a bloomgate filter");
  }
  ByteReader preamble(std::string_view(bytes).substr(kMagic.size()));
  const auto version = preamble.get<std::uint32_t>();
  const std::uint32_t length = preamble.get_count();
  if (length > kMaxDescriptionBytes) throw ImageDamage(0, "its header has an impossible length");
  bytes.resize(kPreambleBytes + length);
  if (!read(std::span(bytes).subspan(kPreambleBytes)) || !read(space_of(seed_)) ||
      seed_ != checksum(bytes)) {
    throw ImageDamage(0, "its header fails its checksum");
  }
  if (!is_known_format_version(version)) throw VersionError("the filter", version);
  try {
    header_ = decode_header(ByteReader(std::string_view(bytes).substr(kPreambleBytes)), version);
  } catch (const FormatError& error) {
    throw ImageDamage(0, error.what());
  }
}

Filter ImageReader::read_filter(const DamageHandler& keep_damaged) {
  Filter filter(header_.target_rate, header_.kind);
  for (const LayerShape& shape : header_.layers) {
    Layer& layer = filter.append(shape);
    stamps_.emplace_back();
    for (std::uint32_t shard = 0; shard < shape.shards; ++shard) {
      read_shard(layer, shard, keep_damaged);
    }
  }
  const std::uint64_t end = offset_;
  char extra = 0;
  if (!keep_damaged && read(space_of(extra))) throw ImageDamage(end, "bytes follow its last shard");
  return filter;
}

void ImageReader::read_shard(Layer& layer, std::uint32_t shard, const DamageHandler& keep_damaged) {
  const std::uint64_t start = offset_;
  const std::span<char> lines = layer.shard_bytes(shard);
  ShardTrailer trailer{};
  ShardState state;
  bool is_whole = read(lines) && read(space_of(trailer));
  if (is_whole && trailer.extra_bytes <= kMaxExtraBytes) {
    state = {trailer.items, std::string(trailer.extra_bytes, '\0')};
    is_whole = read(state.extra);
  }
  const bool is_intact = trailer.checksum == shard_checksum(lines, trailer, state.extra, ++seed_);
  try {
    if (!is_whole) throw FormatError("it ends before a shard does");
    if (!is_intact) throw FormatError("a shard fails its checksum");
    if (state.items > lines.size() * 8) throw FormatError("a shard has an impossible count");
    layer.restore_shard(shard, state);
    stamps_.back().push_back(trailer.stamp);
  } catch (const FormatError& error) {
    if (!keep_damaged) throw ImageDamage(start, error.what());
    state = {layer.infer_items(shard), {}};
    keep_damaged(ImageDamage(start, error.what()), state.items);
    layer.restore_shard(shard, state);
    stamps_.back().push_back(0);
  }
}

bool ImageReader::read(std::span<char> buffer) {
  const std::size_t got = source_(buffer);
  offset_ += got;
  return got == buffer.size();
}

}  // namespace bloomgate::filter
