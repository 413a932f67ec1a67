#include "service/engine/transfer.h"

#include <fmt/format.h>

#include "service/engine/error.h"
#include "service/storage/snapshot.h"

namespace bloomgate::engine {
namespace {

std::uint64_t checked_size(std::uint64_t bytes, std::uint64_t most) {
  if (bytes <= most) return bytes;
  throw Error(Code::kOutOfMemory,
              fmt::format("the file is larger than the {} that are free in the server's memory "
                          "budget; raise --max-memory",
                          config::format_size(most)));
}

}  // namespace

struct Export::Image final : ClearListener {
  Image(const NamedFilter& filter, Budget& budget)
      : bytes(filter.state()->filter.bytes()),
        writer(storage::Snapshot{.description = filter.state()->description,
                                 .secret = filter.secret(),
                                 .filter = filter.state()->filter}
                   .image()),
        orphaned_memory(budget) {}

  // After a delete, next() calls this. Until then the budget treats the layers as retired.
  void on_clear() noexcept override {
    const std::scoped_lock lock(mutex);
    is_cancelled = is_cancelled || !orphaned_memory.try_resize(bytes);
    if (is_cancelled) writer.release_layers();
  }

  std::mutex mutex;
  std::uint64_t bytes;
  filter::ImageWriter writer;
  Reservation orphaned_memory;
  bool is_cancelled = false;
};

Export::Export(const FilterPtr& filter, std::uint64_t process_id, Budget& budget)
    : filter_(filter),
      drops_(filter->drops),
      // With the process, because after a power cut the same counts may stand for other keys.
      version_(
          fmt::format("{:x}-{:x}-{:x}", process_id, filter->id(), filter->logged_bytes.load())),
      image_(std::make_shared<Image>(*filter, budget)) {
  std::erase_if(filter->clear_listeners, [](const auto& listener) { return listener.expired(); });
  filter->clear_listeners.push_back(image_);
}

std::string_view Export::next() {
  const FilterPtr filter = filter_.lock();
  if (!filter || filter->drops != drops_) image_->on_clear();
  const std::scoped_lock lock(image_->mutex);
  if (image_->is_cancelled) {
    throw Error(Code::kOutOfMemory, "the filter was cleared or deleted during its export");
  }
  return image_->writer.next();
}

void Export::skip_shards(std::uint64_t count) {
  const std::scoped_lock lock(image_->mutex);
  image_->writer.skip_shards(count);
}

Upload::Upload(Store& store, std::uint64_t expected_bytes, std::uint64_t most_bytes)
    : store_(&store),
      most_bytes_(most_bytes),
      number_(store.attachments().reserve()),
      file_(store.folder(), storage::attachment_name(*number_),
            checked_size(expected_bytes, most_bytes)) {}

void Upload::append(std::string_view bytes) {
  checked_size(file_.size() + bytes.size(), most_bytes_);
  store_->halting_on_failed_sync([&] { file_.append(bytes); });
}

std::uint64_t Upload::finish() {
  store_->halting_on_failed_sync([this] {
    file_.sync();
    store_->folder().sync();
  });
  return *number_;
}

}  // namespace bloomgate::engine
