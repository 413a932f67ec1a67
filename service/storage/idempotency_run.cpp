#include "service/storage/idempotency_run.h"

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <vector>

#include "filter/positions.h"
#include "service/storage/file_names.h"

namespace bloomgate::storage {
namespace {

using filter::ByteReader;
using filter::Digest;

constexpr std::uint64_t kIndexBlockBytes = IdempotencyRunInfo::kIndexBlockBytes;
// 16 Bloom bits for each record, of which it sets 8: about one false positive in 1,000 lookups.
constexpr std::uint64_t kRecordsPerBucket = 54;
constexpr std::uint64_t kBloomProbeCount = 8;
// Bounds the read that a lookup needs when records are large.
constexpr std::uint64_t kMaxMeanBucketBytes = std::uint64_t{16} << 10;
constexpr std::size_t kWriteBufferBytes = std::size_t{256} << 10;
constexpr std::uint64_t kEvictStepBytes = std::uint64_t{8} << 20;

struct RecordPrefix {
  std::uint64_t id_high;
  std::uint32_t id_low;
  std::uint32_t unix_seconds;
  std::uint64_t fingerprint;
};

void put_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

std::uint64_t get_varint(std::string_view& in) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(in.front());
    in.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw filter::FormatError("an idempotency record has an unterminated varint");
}

void encode_record(const Receipt& record, std::string& out) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(record.made_at.time_since_epoch());
  out += filter::bytes_of(RecordPrefix{record.id.high, static_cast<std::uint32_t>(record.id.low),
                                       static_cast<std::uint32_t>(seconds.count()),
                                       record.fingerprint});
  put_varint(out, record.sequence);
  put_varint(out, record.answer_bits.size());
  out += record.answer_bits;
}

// Removes the record from the front of `in`.
Receipt decode_record(std::string_view& in) {
  const auto prefix = ByteReader(in).get<RecordPrefix>();
  in.remove_prefix(sizeof prefix);
  Receipt record{.id = {prefix.id_low, prefix.id_high},
                 .fingerprint = prefix.fingerprint,
                 .made_at = Time(std::chrono::seconds(prefix.unix_seconds))};
  record.sequence = get_varint(in);
  const std::uint64_t result_bytes = get_varint(in);
  record.answer_bits = ByteReader(in).take(result_bytes);
  in.remove_prefix(result_bytes);
  return record;
}

std::uint32_t compute_checksum(std::string_view bytes, std::uint64_t seed) {
  return static_cast<std::uint32_t>(filter::checksum(bytes, seed));
}

// Seeded with the bucket's index, so that a block at the wrong offset fails.
std::uint32_t compute_block_checksum(const auto& block, std::uint64_t run, std::uint64_t bucket) {
  static_assert(sizeof block == kIndexBlockBytes);
  return compute_checksum(
      filter::bytes_of(block).substr(0, sizeof block - sizeof block.block_checksum), run + bucket);
}

std::uint64_t get_bloom_bit(const Digest& id, std::uint64_t probe, std::size_t bloom_bytes) {
  const Digest stored_id{static_cast<std::uint32_t>(id.low), id.high};
  return filter::scale(filter::stretch(stored_id, filter::salt_of(probe)), 8 * bloom_bytes);
}

}  // namespace

IdempotencyRun::IdempotencyRun(Folder& folder, const IdempotencyRunInfo& info)
    : info_(info),
      path_(folder.path_of(make_run_name(info.number))),
      file_(folder.open(make_run_name(info.number))) {}

std::string IdempotencyRun::read_exactly(std::uint64_t offset, std::size_t size) const {
  if (!file_) throw CorruptRunError({path_, 0, "it is missing"});
  std::string bytes(size, '\0');
  if (file_->read(offset, bytes) < size) throw CorruptRunError({path_, offset, "it is truncated"});
  return bytes;
}

void IdempotencyRun::verify_size() const { std::ignore = read_exactly(info_.file_bytes - 1, 1); }

void IdempotencyRun::verify_contents() const {
  for (std::uint64_t bucket = 0; bucket < info_.bucket_count; ++bucket) {
    std::ignore = read_bucket(read_block(bucket, {}));
  }
}

void IdempotencyRun::sync() const {
  if (file_) file_->sync();
}

std::string IdempotencyRun::read_index() const { return read_exactly(0, info_.get_index_bytes()); }

IdempotencyRun::IndexBlock IdempotencyRun::read_block(std::uint64_t bucket,
                                                      std::string_view cached_index) const {
  const std::uint64_t offset = bucket * kIndexBlockBytes;
  const auto block = cached_index.empty()
                         ? ByteReader(read_exactly(offset, kIndexBlockBytes)).get<IndexBlock>()
                         : ByteReader(cached_index.substr(offset)).get<IndexBlock>();
  if (block.block_checksum != compute_block_checksum(block, info_.number, bucket)) {
    throw CorruptRunError({path_, offset, "an index block fails its checksum"});
  }
  return block;
}

std::string IdempotencyRun::read_bucket(const IndexBlock& block) const {
  std::string bytes = read_exactly(block.data_offset, block.data_bytes);
  if (block.data_checksum != compute_checksum(bytes, info_.number)) {
    throw CorruptRunError({path_, block.data_offset, "a bucket fails its checksum"});
  }
  return bytes;
}

std::optional<Receipt> IdempotencyRun::find(const Digest& id, std::string_view cached_index) const {
  const IndexBlock block = read_block(filter::scale(id.high, info_.bucket_count), cached_index);
  for (std::uint64_t probe = 0; probe < kBloomProbeCount; ++probe) {
    const std::uint64_t bit = get_bloom_bit(id, probe, block.bloom_bits.size());
    if ((block.bloom_bits[bit / 8] >> bit % 8 & 1) == 0) return std::nullopt;
  }
  const std::string bucket = read_bucket(block);
  constexpr IdempotencyIdLess kLess;
  for (std::string_view rest = bucket; !rest.empty();) {
    Receipt record = decode_record(rest);
    if (kLess(id, record.id)) break;
    if (!kLess(record.id, id)) return record;
  }
  return std::nullopt;
}

std::optional<Receipt> IdempotencyRun::Cursor::read_next() {
  while (offset_ == bucket_.size()) {
    if (next_bucket_ == run_->info_.bucket_count) return std::nullopt;
    bucket_ = run_->read_bucket(run_->read_block(next_bucket_++, {}));
    offset_ = 0;
  }
  std::string_view rest = std::string_view(bucket_).substr(offset_);
  Receipt record = decode_record(rest);
  offset_ = bucket_.size() - rest.size();
  return record;
}

IdempotencyRunWriter::IdempotencyRunWriter(Folder& folder, std::uint64_t number,
                                           std::uint64_t estimated_records,
                                           std::uint64_t estimated_bytes)
    : file_(folder.create(make_run_name(number))),
      info_{.number = number,
            .bucket_count = 1 + std::max(estimated_records / kRecordsPerBucket,
                                         estimated_bytes / kMaxMeanBucketBytes)} {
  evicted_offset_ = info_.file_bytes = info_.get_index_bytes();
}

void IdempotencyRunWriter::append(const Receipt& record) {
  finish_buckets_before(filter::scale(record.id.high, info_.bucket_count));
  for (std::uint64_t probe = 0; probe < kBloomProbeCount; ++probe) {
    const std::uint64_t bit = get_bloom_bit(record.id, probe, block_.bloom_bits.size());
    block_.bloom_bits[bit / 8] |= static_cast<std::uint8_t>(1U << bit % 8);
  }
  encode_record(record, bucket_data_);
  const Time stored_time = std::chrono::ceil<std::chrono::seconds>(record.made_at);
  ++info_.record_count;
  info_.min_time = std::min(info_.min_time, record.made_at);
  info_.max_time = std::max(info_.max_time, stored_time);
  info_.max_sequence = std::max(info_.max_sequence, record.sequence);
}

IdempotencyRunInfo IdempotencyRunWriter::finish() {
  finish_buckets_before(info_.bucket_count);
  flush_buffers();
  return info_;
}

void IdempotencyRunWriter::finish_buckets_before(std::uint64_t bucket) {
  while (bucket_ < bucket) {
    block_.data_offset = info_.file_bytes + data_buffer_.size();
    block_.data_bytes = static_cast<std::uint32_t>(bucket_data_.size());
    block_.data_checksum = compute_checksum(bucket_data_, info_.number);
    block_.block_checksum = compute_block_checksum(block_, info_.number, bucket_++);
    index_buffer_ += filter::bytes_of(block_);
    data_buffer_ += bucket_data_;
    block_ = {};
    bucket_data_.clear();
    if (index_buffer_.size() + data_buffer_.size() >= kWriteBufferBytes) flush_buffers();
  }
}

void IdempotencyRunWriter::flush_buffers() {
  file_->write(bucket_ * kIndexBlockBytes - index_buffer_.size(), index_buffer_);
  file_->write(info_.file_bytes, data_buffer_);
  info_.file_bytes += data_buffer_.size();
  index_buffer_.clear();
  data_buffer_.clear();
  // As in PacedWriter, but the index stays in the page cache, because every lookup reads it.
  for (; info_.file_bytes - evicted_offset_ >= kEvictStepBytes;
       evicted_offset_ += kEvictStepBytes) {
    file_->evict(evicted_offset_, kEvictStepBytes);
  }
}

std::optional<IdempotencyRunInfo> merge_runs(
    Folder& folder, std::span<const std::shared_ptr<const IdempotencyRun>> inputs,
    std::uint64_t number, const std::stop_token& stop) {
  struct Input {
    IdempotencyRun::Cursor cursor;
    std::optional<Receipt> record;
  };
  std::vector<Input> open_inputs;
  std::uint64_t record_count = 0;
  std::uint64_t bytes = 0;
  for (const auto& run : inputs) {
    Input& input = open_inputs.emplace_back(Input{IdempotencyRun::Cursor(*run)});
    input.record = input.cursor.read_next();
    record_count += run->get_info().record_count;
    bytes += run->get_info().file_bytes;
  }
  // With a margin, so that the merge does not take the space that the WAL needs meanwhile.
  if (bytes > folder.free_bytes() / 2) {
    throw IoError(ENOSPC, "cannot merge " + config::format_size(bytes) + " of idempotency records");
  }
  IdempotencyRunWriter writer(folder, number, record_count, bytes);
  constexpr IdempotencyIdLess kLess;
  while (!stop.stop_requested()) {
    std::erase_if(open_inputs, [](const Input& input) { return !input.record; });
    if (open_inputs.empty()) return writer.finish();
    // Of equal elements this finds the first, which is the newest.
    const auto lowest = std::ranges::min_element(
        open_inputs, kLess, [](const Input& input) { return input.record->id; });
    writer.append(*lowest->record);
    const Digest id = lowest->record->id;
    for (Input& input : open_inputs) {
      if (!kLess(id, input.record->id)) input.record = input.cursor.read_next();
    }
  }
  return std::nullopt;
}

}  // namespace bloomgate::storage
