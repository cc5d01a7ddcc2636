#include "x86_64/callers.h"

#include <algorithm>

#include "x86_64/byte_scan.h"

namespace utrace::symbolizer::types {
namespace {

constexpr std::size_t kMostCallsExamined = 16;
constexpr int kMostCallersPassed = 2;
constexpr int kMostOperationsAfterCall = 96;
// Compilers place a local function among its callers, and a large file takes long to search.
constexpr std::uint64_t kCallerReach = 1 << 20;
constexpr std::uint8_t kCallOpcode = 0xe8;
constexpr std::uint8_t kJumpOpcode = 0xe9;
constexpr std::uint64_t kCallLength = 5;
constexpr std::uint64_t kShortJumpReach = 130;

// Follows a call's results through the code after it.
struct ResultWalk {
  const Binary& binary;
  CodeRange caller;
  RegisterSet wanted;
  RegisterSet read;
  bool passed_on = false;

  void from(VirtualAddress address, RegisterSet intact, int budget) {
    while (!intact.empty() && caller.contains(address) && --budget >= 0) {
      const auto operation = operation_at(binary, address);
      if (!operation || operation->is(ZYDIS_CATEGORY_CALL) ||
          operation->is(ZYDIS_CATEGORY_INTERRUPT) || operation->mnemonic() == ZYDIS_MNEMONIC_UD2) {
        return;
      }
      if (operation->is(ZYDIS_CATEGORY_RET)) {
        passed_on |= intact == wanted;
        return;
      }
      const Effect effect = effect_of(*operation);
      read |= effect.reads & intact;
      intact = intact - effect.writes;
      const auto target = operation->branch_target();
      if (operation->is(ZYDIS_CATEGORY_UNCOND_BR)) {
        if (!target) return;
        address = *target;
        continue;
      }
      if (target) from(*target, intact, budget /= 2);
      address = operation->next();
    }
  }
};

}  // namespace

void Callers::index_around(VirtualAddress function) {
  const std::uint64_t own = raw(function) / kCallerReach * kCallerReach;
  for (const std::uint64_t start : {own - kCallerReach, own, own + kCallerReach}) {
    const CodeRange window{VirtualAddress{start}, kCallerReach};
    if (std::find(indexed_.begin(), indexed_.end(), window) != indexed_.end()) continue;
    indexed_.push_back(window);
    const auto known = static_cast<std::ptrdiff_t>(calls_.size());
    // Segments start anywhere, so a gap between them is crossed in small steps.
    for (std::uint64_t done = 0; done < kCallerReach;) {
      const Bytes code = binary_.bytes_at(window.start + done);
      const std::uint64_t length = std::min<std::uint64_t>(code.size(), kCallerReach - done);
      const auto is_branch = [](const auto& lanes_at) {
        return (lanes_at(0) == kCallOpcode) | (lanes_at(0) == kJumpOpcode);
      };
      scan_bytes(code.data(), 0, length, is_branch, [&](std::size_t at) {
        const VirtualAddress site = window.start + (done + at);
        const auto distance = read_at<std::int32_t>(code, at + 1);
        if (distance && *distance + 2 * kCallerReach < 4 * kCallerReach)
          calls_.push_back({site + kCallLength + *distance, site});
      });
      done += std::max<std::uint64_t>(length, 64);
    }
    std::sort(calls_.begin() + known, calls_.end());
    std::inplace_merge(calls_.begin(), calls_.begin() + known, calls_.end());
  }
}

std::vector<VirtualAddress> Callers::sites_of(VirtualAddress function) {
  index_around(function);
  std::vector<VirtualAddress> sites;
  for (auto call = std::lower_bound(calls_.begin(), calls_.end(), Call{function, VirtualAddress{}});
       call != calls_.end() && call->target == function && sites.size() < kMostCallsExamined;
       ++call) {
    sites.push_back(call->site);
  }
  // Two bytes can look like a short jump by chance, so its function must decode to it.
  for (std::uint64_t step = 0; step < 2 * kShortJumpReach; ++step) {
    const VirtualAddress site = function + (step - kShortJumpReach);
    const auto distance = read_at<std::int8_t>(binary_.bytes_at(site), 1);
    const auto code =
        distance && site + 2 + *distance == function ? binary_.code_around(site) : std::nullopt;
    if (!code) continue;
    for_each_operation(binary_, *code, [&](const Operation& operation) {
      if (operation.address == site && operation.branch_target() == function) sites.push_back(site);
      return operation.address < site;
    });
  }
  return sites;
}

Callers::Use Callers::use_of_results(VirtualAddress function, RegisterSet wanted, int depth) {
  Use use;
  for (const VirtualAddress site : sites_of(function)) {
    const auto caller = binary_.code_around(site);
    const auto operation = operation_at(binary_, site);
    if (!caller || !operation) continue;
    use.called |= caller->start != function;
    ResultWalk walk{binary_, *caller, wanted};
    if (operation->is(ZYDIS_CATEGORY_CALL)) {
      walk.from(operation->next(), wanted, kMostOperationsAfterCall);
    } else {
      walk.passed_on = true;
    }
    use.read |= walk.read;
    if (use.read != wanted && walk.passed_on && caller->start != function &&
        depth < kMostCallersPassed) {
      use.read |= use_of_results(caller->start, wanted, depth + 1).read;
    }
    if (use.read == wanted) return {true, wanted};
  }
  return use;
}

}  // namespace utrace::symbolizer::types
