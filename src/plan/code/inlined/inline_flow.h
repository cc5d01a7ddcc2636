#pragma once

// The control flow of a function that holds inlined copies: all its parts as one graph, with each
// switch's own targets, calls that do not return, and the places where exceptions land.

#include <functional>
#include <vector>

#include "plan/code/stack_flow.h"
#include "symbolizer/inlines.h"

namespace utrace::plan {

enum class Callee : std::uint8_t { returns, never_returns, catches };
using CalleeOf = std::function<Callee(const Instruction& call)>;

struct HostFlow {
  using Index = std::uint32_t;

  enum class Kind : std::uint8_t {
    plain,
    jump,
    // From here on, instructions that a compiler cannot move at will.
    branch,
    call,       // one that returns; also a jump out of the host
    dead_end,   // a call that does not return, or a trap
    host_exit,  // ret
  };

  struct Node {
    Instruction instruction;
    Kind kind = Kind::plain;
    std::vector<Index> next;
    std::vector<Index> previous;  // only those that can run
    std::optional<Index> pad;
    std::uint32_t scope = 0;  // the innermost that DWARF puts it in
    symbolizer::SourcePoint source;
    std::uint32_t order = 0;   // rises along every edge but a loop's back edge; 0 if it cannot run
    bool exceptional = false;  // it runs only after an exception
    bool departs = false;      // it can jump out of the host
    bool catches = false;
    bool is_root = false;  // the entry, or a landing pad

    bool is_fixed() const { return kind >= Kind::branch; }
  };

  std::vector<Body> parts;
  std::vector<Node> nodes;        // by address
  std::vector<StackState> stack;  // before each node, where unwind tables are not exact
  bool opaque = false;            // some jump goes to places that are not known

  const Node& operator[](Index index) const { return nodes[index]; }
  std::optional<Index> index_of(VirtualAddress address) const;
  // The first instruction from `address` on.
  Index first_from(VirtualAddress address) const;
  symbolizer::Effects effects(Index index) const;
  // See InstructionSet::likely_effects.
  symbolizer::Effects likely_effects(Index index) const;
  // What the unwind tables say, unless the code shows better.
  std::optional<symbolizer::FrameRule> frame_at(
      VirtualAddress address, std::optional<symbolizer::FrameRule> by_tables) const;
  bool goes_back(Index from, Index to) const { return nodes[to].order <= nodes[from].order; }
  bool is_loop_head(Index index) const;
  // Whether it does more than move values about, as a register allocator has it do anywhere.
  bool does_work(Index index) const;
};

OrSkip<HostFlow> host_flow(const CodeMap& file, const symbolizer::InlineHost& host,
                           const CalleeOf& callee_of);

}  // namespace utrace::plan
