#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "filter/image.h"
#include "service/engine/named_filter.h"
#include "service/engine/store.h"
#include "service/storage/paced_writer.h"

// Whole filters on their way out of and into the engine. One thread at a time may use each object.
namespace bloomgate::engine {

/// A filter as a file, piece by piece. It holds every edit that was answered before it began.
class Export {
 public:
  /// Needs the filter's gate, exclusively.
  Export(const FilterPtr& filter, std::uint64_t process_id, Budget& budget);

  /// The same for two exports only if the filter did not change between their beginnings.
  [[nodiscard]] const std::string& version() const { return version_; }
  /// Valid until the next call; empty at the end. Throws an Error if the filter has been cleared or
  /// deleted, and the budget has no room for the layers that only this export keeps in memory.
  std::string_view next();
  /// After the first piece, which is the header.
  void skip_shards(std::uint64_t count);

 private:
  struct Image;

  std::weak_ptr<NamedFilter> filter_;
  std::uint64_t drops_;
  std::string version_;
  std::shared_ptr<Image> image_;
};

/// An exported file, received piece by piece into the data folder, for Engine::import().
class Upload {
 public:
  /// `expected_bytes` may be zero if it is not known.
  Upload(Store& store, std::uint64_t expected_bytes, std::uint64_t most_bytes);

  /// Throws an Error as soon as the file is too large for the memory budget.
  void append(std::string_view bytes);
  /// Makes the file durable, and returns its number.
  std::uint64_t finish();

 private:
  Store* store_;
  std::uint64_t most_bytes_;
  Attachments::Handle number_;
  storage::PacedWriter file_;
};

}  // namespace bloomgate::engine
