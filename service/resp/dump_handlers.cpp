// A dump is an export, cut into its header and its shards. A cursor has the number of the chunk in
// its low 32 bits, and above them a tag of the header, so that chunks of different dumps cannot
// mix.
#include "service/resp/handlers.h"

namespace bloomgate::resp {
namespace {

using engine::Code;

constexpr std::int64_t kChunkMask = 0xffffffff;
constexpr std::size_t kMostLoads = 16;
constexpr std::chrono::minutes kLoadPatience{5};

// Short enough that a cursor is exact as a JavaScript number.
std::int64_t tag_of(std::string_view header) {
  return static_cast<std::int64_t>(filter::checksum(header) % (1U << 20) + 1) << 32;
}

std::uint64_t count_shards(std::string_view header, Family family) {
  try {
    const filter::ImageReader image([&](std::span<char> buffer) {
      const std::size_t size = header.copy(buffer.data(), buffer.size());
      header.remove_prefix(size);
      return size;
    });
    if ((image.header().kind == filter::Kind::kBloom) != (family == Family::kBloom))
      throw wrong_type();
    std::uint64_t shards = 0;
    for (const filter::LayerShape& layer : image.header().layers) shards += layer.shards;
    return shards;
  } catch (const filter::ImageDamage&) {
    throw Refusal("ERR received bad data");
  } catch (const filter::VersionError& error) {
    throw engine::Error(Code::kInvalid, error.with_subject("the dump").what());
  }
}

Loads::Load begin_load(const Call& call, Family family, std::int64_t cursor) {
  if (call.find(call.command[1])) throw Refusal("ERR item exists", Code::kConflict);
  config::check_filter_name(call.command[1]);
  Loads::Load load{.next_cursor = cursor, .chunks_left = 1 + count_shards(call.command[3], family)};
  load.upload = call.engine().begin_import(call.name(), false, 0);
  return load;
}

Loads::Load take_load(Loads& loads, const std::string& name, std::int64_t cursor) {
  const std::scoped_lock lock(loads.mutex);
  const auto found = loads.by_name.find(name);
  if (found == loads.by_name.end()) throw Refusal("ERR not found", Code::kNotFound);
  if (found->second.next_cursor != cursor) {
    throw Refusal("ERR invalid offset - send the chunks of one dump, in order");
  }
  return std::move(loads.by_name.extract(found).mapped());
}

void keep_load(Loads& loads, const std::string& name, Loads::Load load) {
  load.last_chunk = std::chrono::steady_clock::now();
  const std::scoped_lock lock(loads.mutex);
  std::erase_if(loads.by_name, [&](const auto& other) {
    return other.first == name || other.second.last_chunk + kLoadPatience < load.last_chunk;
  });
  if (loads.by_name.size() == kMostLoads) {
    throw Refusal("ERR 16 other filters are being loaded; finish those first", Code::kOverloaded);
  }
  loads.by_name.emplace(name, std::move(load));
}

}  // namespace

template <Family Which>
void scan_dump(const Call& call) {
  require_filter(call, Which);
  const std::optional<std::int64_t> cursor = call.command.integer(2);
  if (!cursor || (*cursor < 0 && Which == Family::kCuckoo)) {
    throw Refusal(Which == Family::kBloom ? "Second argument must be numeric" : "Invalid position");
  }
  const auto file = call.engine().begin_export(call.command[1]);
  std::string_view chunk = file->next();
  const std::int64_t tag = tag_of(chunk);
  const std::int64_t sent = *cursor & kChunkMask;
  if (*cursor != 0) {
    if (*cursor - sent != tag || sent == 0) {
      throw Refusal("ERR the filter has grown or changed since this dump began; start again at 0",
                    Code::kConflict);
    }
    file->skip_shards(static_cast<std::uint64_t>(sent - 1));
    chunk = file->next();
  }
  call.reply.array(2);
  call.reply.integer(chunk.empty() ? 0 : tag + sent + 1);
  chunk.empty() && Which == Family::kCuckoo ? call.reply.null() : call.reply.string(chunk);
}
template void scan_dump<Family::kBloom>(const Call&);
template void scan_dump<Family::kCuckoo>(const Call&);

template <Family Which>
void load_chunk(const Call& call) {
  const std::optional<std::int64_t> cursor = call.command.integer(2);
  if (!cursor) {
    throw Refusal(Which == Family::kBloom ? "ERR Second argument must be numeric"
                                          : "Invalid position");
  }
  const std::string_view chunk = call.command[3];
  // The pair that ends a dump.
  if (*cursor == 0 && chunk.empty()) return call.reply.ok();
  if (*cursor <= kChunkMask) {
    throw Refusal(
        "ERR this is a chunk of a RedisBloom dump, whose hashing bloomgate does not share; "
        "add the keys again instead");
  }
  Loads& loads = call.services.loads;
  Loads::Load load = (*cursor & kChunkMask) == 1 ? begin_load(call, Which, *cursor)
                                                 : take_load(loads, call.name(), *cursor);
  load.upload->append(chunk);
  ++load.next_cursor;
  if (--load.chunks_left > 0) {
    keep_load(loads, call.name(), std::move(load));
  } else if (call.engine().import(call.name(), false, *load.upload).state->description.expires_at) {
    // To Redis users an EXPIRE belongs to the key, and a restored filter must not delete itself.
    engine::Patch persist;
    persist.settings.ttl = std::chrono::milliseconds(0);
    call.engine().patch(call.name(), persist);
  }
  call.reply.ok();
}
template void load_chunk<Family::kBloom>(const Call&);
template void load_chunk<Family::kCuckoo>(const Call&);

}  // namespace bloomgate::resp
