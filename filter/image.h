#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/filter.h"
#include "filter/key_rules.h"

// A filter as a stream of bytes: the format of snapshots and exports (docs/formats/snapshot.md).
namespace bloomgate::filter {

struct ImageHeader {
  Secret secret{};
  double target_rate = 0;
  Kind kind = Kind::kBloom;
  KeyRules key_rules;
  std::vector<LayerShape> layers;
  /// Whatever the writer wants kept with the filter.
  std::string metadata;

  /// The memory of the layers' lines.
  [[nodiscard]] std::uint64_t bytes() const;
};

/// Produces an image piece by piece, holding one shard at a time, while edits go on. The image has
/// every edit that finished before the writer was made.
class ImageWriter {
 public:
  ImageWriter(Filter filter, const Secret& secret, std::string_view metadata,
              const KeyRules& key_rules = {});

  /// The next piece, valid until the next call; empty at the end. A shard is stored with `stamp`,
  /// by which the caller can later tell which edits it holds.
  std::string_view next(std::uint64_t stamp = 0);
  /// After the header: goes on as if next() had been called `count` times.
  void skip_shards(std::uint64_t count);
  /// Lets go of the filter's layers. The last piece stays valid, but next() must not be called.
  void release_layers() noexcept { filter_ = Filter(); }

 private:
  Filter filter_;
  std::string piece_;
  std::uint64_t seed_ = 0;
  bool header_sent_ = false;
  std::size_t layer_ = 0;
  std::uint32_t shard_ = 0;
};

/// Bytes of an image are wrong or missing.
class ImageDamage : public FormatError {
 public:
  ImageDamage(std::uint64_t offset, const std::string& what) : FormatError(what), offset_(offset) {}
  /// Where the damaged block starts.
  [[nodiscard]] std::uint64_t offset() const { return offset_; }

 private:
  std::uint64_t offset_;
};

class ImageReader {
 public:
  /// Fills the buffer and returns how many bytes it got: fewer only at the end of the stream.
  using Source = std::function<std::size_t(std::span<char>)>;
  /// Hears of a damaged shard, and of how many items it seems to hold.
  using DamageHandler = std::function<void(const ImageDamage&, std::uint64_t items)>;

  /// Reads the header. Throws ImageDamage or VersionError.
  explicit ImageReader(Source source);

  [[nodiscard]] const ImageHeader& header() const { return header_; }

  /// Allocates and reads the layers; call it once. Throws ImageDamage, unless there is a handler:
  /// then a damaged shard is kept as it was read, and may have lost keys.
  Filter read_filter(const DamageHandler& keep_damaged = {});
  /// After that: the stamps, by layer and shard.
  [[nodiscard]] const std::vector<std::vector<std::uint64_t>>& stamps() const { return stamps_; }

 private:
  bool read(std::span<char> buffer);
  void read_shard(Layer& layer, std::uint32_t shard, const DamageHandler& keep_damaged);

  Source source_;
  ImageHeader header_;
  std::vector<std::vector<std::uint64_t>> stamps_;
  std::uint64_t offset_ = 0;
  std::uint64_t seed_ = 0;
};

}  // namespace bloomgate::filter
