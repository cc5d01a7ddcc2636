#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "plan/code/code_map.h"

namespace utrace::plan {

// The checked instructions of one range of code, a function or a cold part, and how control flows
// between them. Instructions are named by their index.
struct Body {
  using Index = std::uint32_t;

  struct Edge {
    Index to = 0;
    Index from = 0;
    auto operator<=>(const Edge&) const = default;
  };

  // A way out other than a return.
  struct Departure {
    Index from = 0;
    std::optional<VirtualAddress> to;  // nothing where it is known only at run time
    bool falls_off = false;            // it runs on past the range's end
    bool in_frame = false;             // the stack pointer is surely below its value at the start
  };

  const InstructionSet* instructions = nullptr;
  CodeRange range;
  Bytes bytes;
  std::vector<Instruction> code;
  std::vector<symbolizer::RegisterSet> writes;  // of each, where InstructionSet::read tells them
  std::vector<Index> first_from;                // the first instruction from each 16th byte on
  std::vector<Edge> branches;                   // direct, within the range; sorted
  std::vector<Index> table_targets;  // all that its switches may reach, and maybe more; sorted
  std::vector<Edge> cases;           // of each switch, where InstructionSet::read can tell
  std::vector<Index> inner_jumps;    // indirect jumps that stay within the function
  std::vector<Index> returns;
  std::vector<Departure> departures;
  bool has_calls = false;       // system calls too
  bool opaque_targets = false;  // an inner jump goes to places that are not all known

  // Call it once `code` is whole.
  void index_code();
  std::optional<Index> index_of(VirtualAddress address) const;
  symbolizer::Effects effects(Index index) const;
  std::span<const Edge> branches_to(Index index) const;
  bool is_table_target(Index index) const;
  bool falls_through(Index index) const;
  // Appends the instructions that can run right after this one.
  void successors(Index index, std::vector<Index>& out) const;
  // One flag an instruction: whether control can get there from one of `roots`.
  std::vector<bool> reached_from(std::vector<Index> roots) const;
};

// For InstructionSet::read, in this order. The first sorts out the direct branches and the returns.
OrSkip<void> link_branches(Body& body);
// Tells computed gotos from tail calls, among the indirect jumps that are known as neither a switch
// nor a jump through a slot. False where one could be either.
bool classify_other_jumps(Body& body, std::span<const Body::Index> others);

// Fails unless the bytes decode to exactly the range's end and look like nothing but code.
OrSkip<Body> decode_body(const CodeMap& file, CodeRange range);
// The same in half the time, without `in_frame`.
OrSkip<Body> decode_flow(const CodeMap& file, CodeRange range);

}  // namespace utrace::plan
