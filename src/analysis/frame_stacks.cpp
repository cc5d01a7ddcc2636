#include "analysis/frame_stacks.h"

#include <algorithm>

namespace utrace::analysis {
namespace {

// No two stacks are in use this close together: a signal frame alone takes about as much.
constexpr std::uint64_t kSurelySameStack = 4096;
// Untraced frames between two traced ones are taken to need less than this, twice a usual stack.
constexpr std::uint64_t kSurelyOtherStack = 16 << 20;
// How far from a stack's open frames a longjmp may land and still be taken to land on it.
constexpr std::uint64_t kJumpReach = 64 << 10;
// A context switch pushes and pops a few registers between the two places where it is probed.
constexpr std::uint64_t kSwitchFrameSize = 512;
// Bounds the search on a thread that runs fibers by a switch which is not probed.
constexpr std::size_t kMaxStacksOfThread = 16;

// How well a new frame at `slot` fits: its distance to the nearest frame that would vouch for it.
std::optional<std::uint64_t> distance_to(const FrameStack& stack, std::uint64_t slot) {
  if (stack.frames.empty()) return std::nullopt;
  const std::uint64_t innermost = stack.frames.back().slot;
  if (slot < innermost) {
    return innermost - slot < kSurelyOtherStack ? std::optional(innermost - slot) : std::nullopt;
  }
  const auto passed = std::partition_point(stack.frames.begin(), stack.frames.end(),
                                           [&](const Frame& frame) { return frame.slot > slot; });
  return slot - passed->slot < kSurelySameStack ? std::optional(slot - passed->slot) : std::nullopt;
}

bool within_jump_reach(const FrameStack& stack, std::uint64_t slot) {
  return !stack.frames.empty() && slot + kJumpReach > stack.frames.back().slot &&
         slot < stack.frames.front().slot + kJumpReach;
}

}  // namespace

std::vector<FrameStack*>& FrameStacks::running(std::uint32_t tid) {
  if (last_running_ == nullptr || last_tid_ != tid) {
    last_tid_ = tid;
    last_running_ = &threads_[tid];
  }
  return *last_running_;
}

FrameStack& FrameStacks::create(trace::ThreadId thread) {
  FrameStack& stack = stacks_[next_id_];
  stack.id = next_id_++;
  stack.thread = {thread.pid, 0};
  return stack;
}

FrameStack* FrameStacks::goroutine_stack(std::uint32_t pid, std::uint64_t goroutine) {
  const auto found = goroutines_.find({pid, goroutine});
  return found == goroutines_.end() ? nullptr : found->second;
}

void FrameStacks::detach(FrameStack& stack) {
  if (stack.resume_slot) {
    auto entry = suspended_.lower_bound({stack.thread.pid, *stack.resume_slot});
    while (entry->second != &stack) ++entry;
    suspended_.erase(entry);
    stack.resume_slot.reset();
  } else if (const auto found = threads_.find(stack.thread.tid); found != threads_.end()) {
    std::erase(found->second, &stack);
  }
  stack.thread.tid = 0;
}

void FrameStacks::suspend(FrameStack& stack, std::uint64_t slot, bool exactly) {
  detach(stack);
  stack.resume_slot = slot;
  stack.resumes_exactly = exactly;
  suspended_.emplace(Key{stack.thread.pid, slot}, &stack);
}

FrameStack& FrameStacks::run_on(trace::ThreadId thread, FrameStack& stack) {
  std::vector<FrameStack*>& stacks = running(thread.tid);
  if (!stacks.empty() && stacks.back() == &stack) return stack;
  detach(stack);
  if (!stacks.empty() && stacks.back()->frames.empty()) {
    stacks_.erase(stacks.back()->id);
    stacks.pop_back();
  }
  if (stacks.size() == kMaxStacksOfThread) {
    suspend(*stacks.front(), stacks.front()->frames.back().slot, false);
  }
  stack.thread.tid = thread.tid;
  stacks.push_back(&stack);
  return stack;
}

FrameStack& FrameStacks::for_entry(trace::ThreadId thread, const trace::FrameKey& frame) {
  if (frame.goroutine != 0) {
    FrameStack*& stack = goroutines_[{thread.pid, frame.goroutine}];
    if (stack == nullptr) stack = &create(thread);
    stack->goroutine = frame.goroutine;
    return *stack;
  }
  if (const auto reused = slots_.find({thread.pid, frame.slot}); reused != slots_.end()) {
    return run_on(thread, *reused->second);
  }
  FrameStack* best = nullptr;
  std::uint64_t least = ~std::uint64_t{0};
  for (FrameStack* stack : running(thread.tid)) {
    if (stack->thread.pid != thread.pid) continue;
    const std::uint64_t distance = distance_to(*stack, frame.slot).value_or(~std::uint64_t{0});
    if (distance < least || (best == nullptr && stack->frames.empty())) {
      best = stack;
      least = distance;
    }
  }
  return run_on(thread, best != nullptr ? *best : create(thread));
}

FrameStack* FrameStacks::for_exit(trace::ThreadId thread, const trace::FrameKey& frame) {
  if (frame.goroutine != 0) return goroutine_stack(thread.pid, frame.goroutine);
  const auto found = slots_.find({thread.pid, frame.slot});
  return found == slots_.end() ? nullptr : &run_on(thread, *found->second);
}

FrameStack* FrameStacks::suspended_near(std::uint32_t pid, std::uint64_t slot) {
  const auto first = suspended_.lower_bound({pid, slot - std::min(slot, kJumpReach)});
  FrameStack* inexact = nullptr;
  for (auto entry = first; entry != suspended_.end(); ++entry) {
    const auto& [key, stack] = *entry;
    if (key >= Key{pid, slot + kJumpReach}) break;
    if (!stack->resumes_exactly) {
      if (inexact == nullptr && within_jump_reach(*stack, slot)) inexact = stack;
    } else if (std::max(key.second, slot) - std::min(key.second, slot) < kSwitchFrameSize) {
      return stack;
    }
  }
  return inexact;
}

FrameStack* FrameStacks::after_move(const trace::StackMove& move) {
  using Kind = trace::StackMove::Kind;
  if (move.goroutine != 0) return goroutine_stack(move.thread.pid, move.goroutine);
  const std::vector<FrameStack*>& stacks = running(move.thread.tid);
  FrameStack* current = stacks.empty() || stacks.back()->frames.empty() ? nullptr : stacks.back();
  if (move.kind == Kind::suspend) {
    if (current != nullptr) suspend(*current, move.slot, true);
    return nullptr;
  }
  if (move.kind == Kind::unwind) {
    const bool same = current && move.slot < current->frames.front().slot + kSurelyOtherStack;
    return same ? current : nullptr;
  }
  FrameStack* resumed = suspended_near(move.thread.pid, move.slot);
  if (resumed == nullptr || !resumed->resumes_exactly) {
    for (FrameStack* stack : stacks) {
      if (within_jump_reach(*stack, move.slot)) resumed = stack;
    }
  }
  if (current != nullptr && current != resumed) {
    suspend(*current, current->frames.back().slot, false);
  }
  return resumed == nullptr ? nullptr : &run_on(move.thread, *resumed);
}

Frame& FrameStacks::push(FrameStack& stack, std::uint64_t slot) {
  if (stack.goroutine == 0) slots_[{stack.thread.pid, slot}] = &stack;
  Frame& frame = stack.frames.emplace_back();
  frame.slot = slot;
  return frame;
}

void FrameStacks::pop(FrameStack& stack) {
  const Frame& frame = stack.frames.back();
  if (stack.goroutine == 0 && frame.tail_calls == 0) slots_.erase({stack.thread.pid, frame.slot});
  stack.frames.pop_back();
}

void FrameStacks::release_if_empty(FrameStack& stack) {
  if (!stack.frames.empty()) return;
  if (stack.goroutine != 0) {
    goroutines_.erase({stack.thread.pid, stack.goroutine});
  } else if (stack.thread.tid != 0 && running(stack.thread.tid).size() == 1) {
    return;
  }
  detach(stack);
  stacks_.erase(stack.id);
}

std::vector<FrameStack*> FrameStacks::of_thread(std::uint32_t tid) const {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? std::vector<FrameStack*>() : found->second;
}

std::vector<FrameStack*> FrameStacks::all() {
  std::vector<FrameStack*> stacks;
  for (auto& [id, stack] : stacks_) stacks.push_back(&stack);
  return stacks;
}

void FrameStacks::forget_thread(std::uint32_t tid) {
  for (const FrameStack* stack : of_thread(tid)) stacks_.erase(stack->id);
  threads_.erase(tid);
  last_running_ = nullptr;
}

}  // namespace utrace::analysis
