#include "filter/layer_shape.h"

#include <cmath>

#include "filter/cuckoo_sizing.h"
#include "filter/format_version.h"
#include "filter/line_sizing.h"

namespace bloomgate::filter {

std::uint64_t LayerShape::memory_bytes() const {
  if (kind != Kind::kCuckoo) return bytes();
  const double collisions = static_cast<double>(capacity) * rate / 2;
  return bytes() +
         static_cast<std::uint64_t>(collisions + 4 * std::sqrt(collisions)) * kMostBytesPerCopy;
}

void LayerShape::encode(ByteWriter& out) const {
  out.put(kind);
  out.put(capacity);
  out.put(rate);
  for (const std::uint32_t field : {salt, shards, planes, plane_lines, bits_per_line}) {
    out.put(field);
  }
  out.put(std::int64_t{expires_at.time_since_epoch().count()});
  if (kind == Kind::kCuckoo) out.put(cuckoo);
}

LayerShape LayerShape::decode(ByteReader& in) {
  LayerShape shape;
  shape.kind = read_known_enum<Kind>(in, "kind");
  shape.capacity = in.get<std::uint64_t>();
  shape.rate = in.get<double>();
  for (std::uint32_t* field :
       {&shape.salt, &shape.shards, &shape.planes, &shape.plane_lines, &shape.bits_per_line}) {
    *field = in.get<std::uint32_t>();
  }
  shape.expires_at = Time(std::chrono::milliseconds(in.get<std::int64_t>()));
  if (shape.kind == Kind::kCuckoo) shape.cuckoo = in.get<CuckooShape>();
  const bool is_sound =
      shape.shards > 0 && shape.expires_at > Time() &&
      (shape.kind == Kind::kCuckoo ? is_sound_cuckoo_shape(shape) : is_sound_line_shape(shape)) &&
      shape.capacity > 0 && shape.capacity <= shape.bytes() * 8 && shape.rate > 0 && shape.rate < 1;
  if (!is_sound) throw FormatError("a layer has an impossible shape");
  return shape;
}

}  // namespace bloomgate::filter
