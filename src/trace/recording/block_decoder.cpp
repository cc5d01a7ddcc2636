#include "trace/recording/block_decoder.h"

#include <algorithm>

#include "trace/recording/field_codec.h"

namespace utrace::trace {
namespace {

// Makes `event` the default of the kind at `index`, if there is such a kind.
template <std::size_t... Indexes>
bool become_kind(Event& event, std::uint64_t index, std::index_sequence<Indexes...>) {
  return ((index == Indexes && (event.emplace<Indexes>(), true)) || ...);
}

}  // namespace

Result<> BlockDecoder::decode(Bytes block, EventSink& sink) {
  Cursor sizes(block);
  std::array<std::uint64_t, 4> column_sizes = {};
  for (std::uint64_t& size : column_sizes) size = sizes.varint();
  for (std::size_t at = 0; Cursor * column : columns_.all()) {
    *column = Cursor(sizes.take(column_sizes[at++]));
  }
  if (sizes.failed()) return fail("a column is cut short");
  shapes_.clear();

  while (columns_.codes.left() > 0 && !sink.done()) {
    const std::uint64_t code = columns_.codes.varint();
    if (code == kCodeRecord) {
      UTRACE_TRY(decode_record(sink));
      continue;
    }
    if (code == kCodeNewShape && !add_shape()) return fail("a shape is malformed");
    const std::uint64_t index = code == kCodeNewShape ? shapes_.size() - 1 : code - kCodeFirstShape;
    if (index >= shapes_.size()) return fail("an event has an unknown shape");
    Event& event = read_probe_event(shapes_[index]);
    if (columns_.times.failed() || columns_.values.failed()) return fail("an event is cut short");
    if (const char* fault = checker_.fault_in(event, 0)) return fail("{}", fault);
    latest_ns_ = std::max(latest_ns_, shapes_.last_time_ns(shapes_[index]));
    sink.on_event(event);
  }
  return {};
}

bool BlockDecoder::add_shape() {
  Shape shape;
  FieldReader().get(columns_.records, shape);
  if (columns_.records.failed() || shapes_.size() == kMaxShapes ||
      shape.captured_size > columns_.values.left()) {
    return false;
  }
  shapes_.add(shapes_.toggle_relative(shape));
  return true;
}

Event& BlockDecoder::read_probe_event(ShapeTable::Row& row) {
  const Shape& shape = row.shape;
  const bool is_entry = shape.kind == Shape::Kind::entry;
  const std::uint64_t time_ns = shapes_.last_time_ns(row) += unzigzag(columns_.times.varint());
  if (!is_entry) row.result_register += unzigzag(columns_.values.varint());
  const std::span<std::uint8_t> captured = shapes_.last_captured(row);
  const Bytes changes = columns_.values.take(captured.size());
  for (std::size_t at = 0; at < changes.size(); ++at) captured[at] ^= changes[at];

  if (is_entry) {
    std::get<Entry>(entry_) = {time_ns, shape.thread, shape.function, shape.frame, captured};
    return entry_;
  }
  std::get<Exit>(exit_) = {time_ns,
                           shape.thread,
                           shape.frame,
                           shape.kind == Shape::Kind::tail_exit,
                           row.result_register,
                           captured,
                           shape.kind == Shape::Kind::unwound_exit};
  return exit_;
}

Result<> BlockDecoder::decode_record(EventSink& sink) {
  Cursor& in = columns_.records;
  Event event;
  FieldReader reader;
  if (!become_kind(event, in.varint(), std::make_index_sequence<std::variant_size_v<Event>>())) {
    in.sized();
    if (in.failed()) return fail("a record is cut short");
    ++unknown_events_;
    return {};
  }
  std::uint64_t time_ns = 0;
  std::visit(
      [&]<class Kind>(Kind& record) {
        if constexpr (std::is_same_v<Kind, Entry> || std::is_same_v<Kind, Exit>) {
          in.fail();
        } else {
          reader.get(in, record);
          if constexpr (requires { record.time_ns; }) time_ns = record.time_ns;
        }
      },
      event);
  if (in.failed()) return fail("a record is malformed, or from a newer utrace");
  if (const char* fault = checker_.fault_in(event, reader.allocated())) return fail("{}", fault);
  latest_ns_ = std::max(latest_ns_, time_ns);
  if (const auto* tick = std::get_if<Tick>(&event)) last_tick_ = *tick;
  sink.on_event(event);
  return {};
}

Tick BlockDecoder::closing_tick() const {
  Tick tick = last_tick_;
  tick.time_ns = latest_ns_;
  return tick;
}

}  // namespace utrace::trace
