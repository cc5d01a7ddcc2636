#include "analysis/why/statistics.h"

#include <cmath>

namespace utrace::analysis::why {
namespace {

// It is this low because a run looks at its evidence many times.
constexpr double kChanceOfError = 0.001;
constexpr std::uint64_t kFewestWitnesses = 3;

double log_factorial(std::uint64_t count) {
  int sign = 0;
  return lgamma_r(static_cast<double>(count) + 1, &sign);
}

double log_choices(std::uint64_t all, std::uint64_t chosen) {
  return log_factorial(all) - log_factorial(chosen) - log_factorial(all - chosen);
}

}  // namespace

double chance_of(Proportion first, Proportion second) {
  const std::uint64_t with = first.with + second.with;
  const double log_ways = log_choices(first.of + second.of, with);
  double chance = 0;
  for (std::uint64_t count = first.with; count <= std::min(with, first.of); ++count) {
    const double term =
        std::exp(log_choices(first.of, count) + log_choices(second.of, with - count) - log_ways);
    chance += term;
    if (term < chance * 1e-12) break;
  }
  return std::min(chance, 1.0);
}

bool stands_out(Proportion first, Proportion second, std::size_t traits) {
  return first.with >= kFewestWitnesses && first.share() > second.share() &&
         chance_of(first, second) * static_cast<double>(traits) < kChanceOfError;
}

std::uint64_t median_of(std::vector<std::uint64_t> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

Count median_count(std::vector<Count> counts) {
  constexpr double kHalf = 0.5 + 1e-9;
  std::ranges::sort(counts);
  double share_above = 1;
  for (std::size_t at = 0; at < counts.size(); ++at) {
    if (counts[at].is_cut_short) continue;
    share_above -= share_above / static_cast<double>(counts.size() - at);
    if (share_above <= kHalf) return counts[at];
  }
  return counts.empty() ? Count{} : counts.back();
}

}  // namespace utrace::analysis::why
