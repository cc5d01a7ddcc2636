#include "x86_64/entry_flow.h"

#include <algorithm>

namespace utrace::symbolizer::types {
namespace {

constexpr int kSp = static_cast<int>(ValueRegister::sp);
constexpr int kBp = static_cast<int>(ValueRegister::bp);
constexpr int kMostFlowSteps = 300;
constexpr std::int64_t kStackProbeStride = 4096;
// After `and rsp, -N` the distance from the entry is unknown: any far one keeps the slots apart.
constexpr std::int64_t kRealignedStack = -(std::int64_t{1} << 40);

bool is_callee_saved(int number) {
  return number == static_cast<int>(ValueRegister::bx) || number == kBp || number == kSp ||
         (number >= 12 && number <= 15);
}

std::size_t width_of(const ZydisDecodedOperand& operand) {
  return std::min<std::size_t>(operand.size / 8, Content{}.bytes.size());
}

// ah, ch, dh and bh are their register's second byte.
std::size_t first_byte_of(const ZydisDecodedOperand& operand) {
  return operand.reg.value >= ZYDIS_REGISTER_AH && operand.reg.value <= ZYDIS_REGISTER_BH ? 1 : 0;
}

std::optional<std::int64_t> immediate_of(const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) return std::nullopt;
  return operand.imm.value.s;
}

std::optional<std::int64_t> moved(std::optional<std::int64_t> stack, std::int64_t bytes) {
  return stack ? std::optional(*stack + bytes) : std::nullopt;
}

}  // namespace

Origin Origin::operator+(std::int64_t bytes) const {
  Origin result = *this;
  if (known() && __builtin_add_overflow(offset, bytes, &result.offset)) return {};
  return result;
}

EntryFlow::EntryFlow(const Binary& binary, CodeRange code, std::span<const ValueRegister> arguments)
    : binary_(&binary), code_(code), next_(code.start) {
  for (const ValueRegister base : arguments) {
    for (int byte = 0; byte < 8; ++byte) {
      registers_[static_cast<int>(base)].bytes[byte] = {Origin::Place::in_register, base, 0, byte};
    }
  }
  registers_[kSp].stack = 0;
}

bool EntryFlow::run_to(VirtualAddress address) {
  while (next_ < address && step()) {
  }
  return next_ == address;
}

void EntryFlow::run_to_end() {
  while (step()) {
  }
  if (frame_sp_ != 0) return;
  // A prologue that the compiler moved behind a branch is out of sight.
  for_each_operation(*binary_, code_, [&](const Operation& operation) {
    if (operation.is(ZYDIS_CATEGORY_PUSH) || register_number(operation.slots[0]) == kSp) {
      frame_sp_.reset();
    }
    return frame_sp_.has_value();
  });
}

Content EntryFlow::after_prologue(int number) const {
  return {.stack = number == kSp ? frame_sp_ : number == kBp ? frame_bp_ : std::nullopt};
}

Origin EntryFlow::load(const Content& address, std::int64_t displacement, Moment moment) const {
  using Place = Origin::Place;
  if (address.stack) {
    const std::int64_t at = *address.stack + displacement;
    const Origin passed = at >= 8 ? Origin{Place::in_memory, ValueRegister::sp} + at : Origin{};
    const auto& slots = moment == Moment::now ? stack_ : first_stored_;
    const auto found = slots.find(at);
    if (found == slots.end()) return passed;
    // A slot of the caller's holds an argument, unless one from a register is put there.
    return moment == Moment::now || found->second.known() ? found->second : passed;
  }
  const Origin& first = address.bytes[0];
  for (int byte = 1; byte < 8; ++byte) {
    if (address.bytes[byte] != first + byte) return {};
  }
  if (first.place == Place::in_register) return Origin{Place::in_memory, first.base} + displacement;
  if (first.on_stack()) return Origin{Place::behind_stack, first.base, first.offset} + displacement;
  return {};
}

bool EntryFlow::step() {
  if (ended_ || !code_.contains(next_) || ++steps_ > kMostFlowSteps) return false;
  const auto operation = operation_at(*binary_, next_);
  ended_ = !operation || operation->is(ZYDIS_CATEGORY_COND_BR) ||
           operation->is(ZYDIS_CATEGORY_UNCOND_BR) || operation->is(ZYDIS_CATEGORY_RET);
  if (ended_) {
    // A loop that probes a large frame.
    if (prologue_ == Prologue::probing) frame_sp_.reset();
    return false;
  }
  execute(*operation);
  follow_prologue(*operation);
  next_ = operation->next();
  return true;
}

void EntryFlow::follow_prologue(const Operation& operation) {
  if (prologue_ == Prologue::over) return;
  const auto first = register_number(operation.slots[0]);
  const auto second = register_number(operation.slots[1]);
  const ZydisMnemonic mnemonic = operation.mnemonic();
  if (mnemonic == ZYDIS_MNEMONIC_PUSH && first && prologue_ == Prologue::saving) {
    // Pushing another register makes a frame of eight bytes.
    if (!is_callee_saved(*first)) prologue_ = Prologue::over;
  } else if (mnemonic == ZYDIS_MNEMONIC_SUB && first == kSp) {
    const bool probes = immediate_of(operation.slots[1]) == kStackProbeStride;
    prologue_ = probes ? Prologue::probing : Prologue::over;
  } else if (mnemonic == ZYDIS_MNEMONIC_MOV && second == kSp && first != kBp) {
    frame_sp_.reset();  // the bound of a loop that probes a large frame, perhaps
    prologue_ = Prologue::over;
    return;
  } else if (first != kSp && second != kSp && mnemonic != ZYDIS_MNEMONIC_ENDBR64 &&
             !(prologue_ == Prologue::probing && immediate_of(operation.slots[1]) == 0)) {
    prologue_ = Prologue::over;
    return;
  }
  frame_sp_ = registers_[kSp].stack;
  frame_bp_ = registers_[kBp].stack;
}

void EntryFlow::execute(const Operation& operation) {
  if (execute_stack_move(operation) || execute_copy(operation)) return;
  for (const ZydisDecodedOperand& operand : operation.operands()) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) write(operand, {});
  }
}

bool EntryFlow::execute_stack_move(const Operation& operation) {
  std::optional<std::int64_t>& sp = registers_[kSp].stack;
  const auto amount =
      register_number(operation.slots[0]) == kSp ? immediate_of(operation.slots[1]) : std::nullopt;
  const ZydisMnemonic mnemonic = operation.mnemonic();
  if (mnemonic == ZYDIS_MNEMONIC_CALL) {
    for (int number = 0; number < kTrackedRegisters; ++number) {
      if (!is_callee_saved(number)) registers_[number] = {};
    }
  } else if (mnemonic == ZYDIS_MNEMONIC_PUSH) {
    store(moved(sp, -8), read(operation.slots[0]), 8);
    sp = moved(sp, -8);
  } else if (amount && (mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_ADD)) {
    sp = moved(sp, mnemonic == ZYDIS_MNEMONIC_SUB ? -*amount : *amount);
  } else if (amount && mnemonic == ZYDIS_MNEMONIC_AND) {
    sp = kRealignedStack;
  } else {
    return false;
  }
  return true;
}

bool EntryFlow::execute_copy(const Operation& operation) {
  const ZydisDecodedOperand& to = operation.slots[0];
  const ZydisDecodedOperand& from = operation.slots[1];
  const auto amount = immediate_of(from);
  Content content;
  switch (operation.mnemonic()) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_VMOVUPS: content = read(from); break;
    case ZYDIS_MNEMONIC_LEA:
      content.stack = moved(address_of(from).stack, from.mem.disp.value);
      break;
    case ZYDIS_MNEMONIC_AND:  // how a bool is cleaned
      if (amount != 1) return false;
      content.bytes[0] = read(to).bytes[0];
      break;
    case ZYDIS_MNEMONIC_SHR: {  // how a small structure is taken apart
      if (!amount || *amount % 8 != 0 || *amount <= 0 || *amount >= 64) return false;
      const Content whole = read(to);
      std::copy(whole.bytes.begin() + *amount / 8, whole.bytes.end(), content.bytes.begin());
      break;
    }
    default: return false;
  }
  write(to, content);
  return true;
}

// Without the displacement.
Content EntryFlow::address_of(const ZydisDecodedOperand& operand) const {
  const auto base = register_number(operand.mem.base);
  const bool plain = operand.mem.index == ZYDIS_REGISTER_NONE &&
                     operand.mem.segment != ZYDIS_REGISTER_FS &&
                     operand.mem.segment != ZYDIS_REGISTER_GS;
  return base && plain ? registers_[*base] : Content{};
}

Content EntryFlow::read(const ZydisDecodedOperand& operand) const {
  Content content;
  const std::size_t width = width_of(operand);
  if (const auto number = register_number(operand)) {
    const Content& whole = registers_[*number];
    std::copy_n(whole.bytes.begin() + first_byte_of(operand), width, content.bytes.begin());
    if (width == 8) content.stack = whole.stack;
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    const Content address = address_of(operand);
    for (std::size_t byte = 0; byte < width; ++byte) {
      content.bytes[byte] = load(address, operand.mem.disp.value + byte, Moment::now);
    }
  }
  return content;
}

void EntryFlow::write(const ZydisDecodedOperand& operand, const Content& content) {
  const std::size_t width = width_of(operand);
  if (const auto number = register_number(operand)) {
    Content& whole = registers_[*number];
    if (width >= 4) whole = {};
    std::copy_n(content.bytes.begin(), width, whole.bytes.begin() + first_byte_of(operand));
    whole.stack = width == 8 ? content.stack : std::nullopt;
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    store(moved(address_of(operand).stack, operand.mem.disp.value), content, operand.size / 8);
  }
}

void EntryFlow::store(std::optional<std::int64_t> stack, const Content& content, std::size_t size) {
  for (std::size_t byte = 0; stack && byte < size; ++byte) {
    const Origin origin = byte < content.bytes.size() ? content.bytes[byte] : Origin{};
    stack_[*stack + byte] = origin;
    // A prologue writes junk to slots that it only makes room for.
    if (origin.known() || prologue_ == Prologue::over) first_stored_.emplace(*stack + byte, origin);
  }
}

}  // namespace utrace::symbolizer::types
