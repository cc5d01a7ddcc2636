#include "trace/recording/block_encoder.h"

#include <zstd.h>

#include "trace/recording/field_codec.h"

namespace utrace::trace {
namespace {

constexpr int kShapeHashBits = 16;

std::size_t hash_of_shape(const Shape& shape) {
  constexpr std::uint64_t kMix = 0x9e3779b97f4a7c15;
  const std::uint64_t small = std::uint64_t{shape.thread.tid} << 40 ^
                              std::uint64_t{shape.captured_size} << 26 ^ shape.function << 2 ^
                              static_cast<std::uint64_t>(shape.kind);
  const std::uint64_t frame = (shape.frame.slot ^ shape.frame.goroutine << 20) * kMix ^
                              shape.frame.return_address ^ std::uint64_t{shape.frame.copy} << 44;
  return ((frame * kMix ^ small) * kMix) >> (64 - kShapeHashBits);
}

std::string little_endian(std::uint32_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

}  // namespace

std::string recording_preamble() {
  return std::string(kRecordingMagic) + little_endian(kRecordingVersion);
}

BlockEncoder::BlockEncoder()
    : shape_by_hash_(1 << kShapeHashBits), zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_checksumFlag, 1);
}

void BlockEncoder::add(const Event& event) {
  if (const auto* entry = std::get_if<Entry>(&event)) return add_entry(*entry);
  if (const auto* exit = std::get_if<Exit>(&event)) return add_exit(*exit);
  add_record(event);
}

void BlockEncoder::add_record(const Event& event) {
  if (const auto* note = std::get_if<Note>(&event); note != nullptr && note->live_only) return;
  record_.clear();
  put_varint(record_, event.index());
  std::visit(
      [&]<class Kind>(const Kind& record) {
        if constexpr (!std::is_same_v<Kind, Entry> && !std::is_same_v<Kind, Exit>) {
          FieldWriter(record_).put(record);
        }
      },
      event);
  columns_.codes.put_varint(kCodeRecord);
  columns_.records.put(record_);
}

// This and add_exit name every member, so that a new one cannot go unrecorded.
// Inlining all but the rare new shape saves a fifth of the time.
[[gnu::flatten]] void BlockEncoder::add_entry(const Entry& entry) {
  const auto& [time_ns, thread, function, frame, captured] = entry;
  const auto size = static_cast<std::uint32_t>(captured.size());
  put_captured(put_shape_and_time({Shape::Kind::entry, function, size, thread, frame}, time_ns),
               captured);
}

[[gnu::flatten]] void BlockEncoder::add_exit(const Exit& exit) {
  const auto& [time_ns, thread, frame, tail_call, result_register, captured, unwound] = exit;
  const auto kind = unwound     ? Shape::Kind::unwound_exit
                    : tail_call ? Shape::Kind::tail_exit
                                : Shape::Kind::exit;
  const auto size = static_cast<std::uint32_t>(captured.size());
  ShapeTable::Row& row = put_shape_and_time({kind, 0, size, thread, frame}, time_ns);
  columns_.values.put_varint(zigzag(result_register - row.result_register));
  row.result_register = result_register;
  put_captured(row, captured);
}

ShapeTable::Row& BlockEncoder::put_shape_and_time(const Shape& shape, std::uint64_t time_ns) {
  std::uint16_t& index = shape_by_hash_[hash_of_shape(shape)];
  if (index < shapes_.size() && shapes_[index].shape == shape) {
    columns_.codes.put_varint(kCodeFirstShape + index);
  } else {
    index = put_new_shape(shape);
  }
  ShapeTable::Row& row = shapes_[index];
  std::uint64_t& last_ns = shapes_.last_time_ns(row);
  columns_.times.put_varint(zigzag(time_ns - last_ns));
  last_ns = time_ns;
  return row;
}

[[gnu::noinline]] std::size_t BlockEncoder::put_new_shape(Shape shape) {
  record_.clear();
  FieldWriter(record_).put(shapes_.toggle_relative(shape));
  columns_.codes.put_varint(kCodeNewShape);
  columns_.records.put(record_);
  shapes_.add(shape);
  return shapes_.size() - 1;
}

void BlockEncoder::put_captured(const ShapeTable::Row& row, Bytes captured) {
  if (captured.empty()) return;
  const std::span<std::uint8_t> last = shapes_.last_captured(row);
  toggle_bytes(last, captured);
  columns_.values.put(last);
  std::ranges::copy(captured, last.begin());
}

Result<std::string_view> BlockEncoder::seal() {
  Result<std::string_view> block = pack();
  for (Column* column : columns_.all()) column->clear();
  shapes_.clear();
  return block;
}

Result<std::string_view> BlockEncoder::pack() {
  ByteBuffer sizes;
  std::size_t total = 0;
  for (const Column* column : columns_.all()) {
    put_varint(sizes, column->size());
    total += column->size();
  }
  total += sizes.size();
  if (total > kMaxBlockBytes / 2) return fail("an event of {} bytes is too large to record", total);

  constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
  constexpr std::size_t kRoomForFlushes = 256;
  packed_.resize(
      std::max(packed_.size(), kSizeBytes + ZSTD_compressBound(total) + kRoomForFlushes));
  ZSTD_outBuffer out{packed_.data(), packed_.size(), kSizeBytes};
  const auto compress = [&](Bytes part, ZSTD_EndDirective then) {
    ZSTD_inBuffer in{part.data(), part.size(), 0};
    return ZSTD_compressStream2(zstd_.get(), &out, &in, then);
  };
  ZSTD_CCtx_setPledgedSrcSize(zstd_.get(), total);
  compress(sizes, ZSTD_e_continue);
  // A flush gives each column its own entropy tables.
  for (const Column* column : columns_.all()) compress(column->bytes(), ZSTD_e_flush);
  if (const std::size_t status = compress({}, ZSTD_e_end); status != 0) {
    return fail("cannot compress the recording: {}", ZSTD_getErrorName(status));
  }
  packed_.replace(0, kSizeBytes, little_endian(out.pos - kSizeBytes));
  return std::string_view(packed_).substr(0, out.pos);
}

}  // namespace utrace::trace
