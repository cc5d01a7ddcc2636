#pragma once

#include "trace/recording/block_layout.h"
#include "trace/recording/cursor.h"
#include "trace/recording/event_checker.h"
#include "trace/source.h"

namespace utrace::trace {

// Turns a recording's blocks, in order, into events that later layers can trust.
class BlockDecoder {
 public:
  // Feeds `sink` from an unpacked block until either is done. An error says what is wrong.
  Result<> decode(Bytes block, EventSink& sink);

  bool has_header() const { return checker_.has_header(); }
  // Those of kinds that a later utrace added.
  std::uint64_t unknown_events() const { return unknown_events_; }
  // The last tick, moved to the time of the latest event.
  Tick closing_tick() const;

 private:
  // These two give what is wrong, or null.
  const char* add_shape();
  const char* decode_probe_event(ShapeTable::Row& row, EventSink& sink);
  Result<> decode_record(EventSink& sink);

  Columns<Cursor> columns_;
  ShapeTable shapes_;
  EventChecker checker_;
  Event entry_ = Entry{};
  Event exit_ = Exit{};
  std::uint64_t unknown_events_ = 0;
  std::uint64_t latest_ns_ = 0;
  Tick last_tick_;
};

}  // namespace utrace::trace
