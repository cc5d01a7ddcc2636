#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

namespace utrace::analysis::why {

// How many of a group of calls have some trait.
struct Proportion {
  std::uint64_t with = 0;
  std::uint64_t of = 0;

  void add(bool has) {
    with += has ? 1 : 0;
    ++of;
  }
  double share() const { return of == 0 ? 0 : static_cast<double>(with) / static_cast<double>(of); }
};

// Fisher's exact test, one-sided: the chance that `first` has the trait at least this often, if it
// had nothing to do with the groups.
double chance_of(Proportion first, Proportion second);

// Whether `first` has it more often beyond doubt, as the best of so many traits that were tried.
bool stands_out(Proportion first, Proportion second, std::size_t traits);

// The lower median, or 0 of nothing.
std::uint64_t median_of(std::vector<std::uint64_t> values);

struct Count {
  std::uint64_t value = 0;
  bool is_cut_short = false;  // so the true one is at least that

  auto operator<=>(const Count&) const = default;
};
// By Kaplan and Meier's estimate. Where too many were cut short to tell, it is the largest.
Count median_count(std::vector<Count> counts);

// Finds the key with the most weight.
template <class Key>
class Vote {
 public:
  void add(const Key& key, std::uint64_t weight) {
    weights_[key] += weight;
    total_ += weight;
  }
  // Null unless it has at least that share.
  const Key* winner(double least_share = 0.5) const {
    const auto best =
        std::ranges::max_element(weights_, {}, [](const auto& entry) { return entry.second; });
    const bool wins = best != weights_.end() && static_cast<double>(best->second) >=
                                                    least_share * static_cast<double>(total_);
    return wins ? &best->first : nullptr;
  }

 private:
  std::map<Key, std::uint64_t> weights_;
  std::uint64_t total_ = 0;
};

}  // namespace utrace::analysis::why
