#include "filter/error_model.h"

#include <algorithm>
#include <cmath>

namespace bloomgate::filter {
namespace {

// Every bit of a line is set long before this load.
constexpr double kSaturatingLoad = 16.0 * kLineBits;

using Distribution = std::array<double, kMaxBitsPerLine + 1>;

// The chances that `positions` random positions in a line hit 0, 1, 2, ... different bits.
Distribution distinct_bits(std::uint32_t positions, std::uint32_t line_cells) {
  Distribution chance{1.0};
  for (std::uint32_t drawn = 0; drawn < positions; ++drawn) {
    for (std::uint32_t bits = drawn + 1; bits > 0; --bits) {
      chance[bits] =
          (chance[bits] * bits + chance[bits - 1] * (line_cells - bits + 1)) / line_cells;
    }
    chance[0] = 0;
  }
  return chance;
}

}  // namespace

// By inclusion and exclusion, `bits` given bits are all set with probability
// sum over i of (-1)^i * C(bits, i) * P(i given bits are all clear). One key leaves i given bits
// clear with probability z = (1 - i/line_cells)^bits_per_line, and a Poisson number of keys does so
// with probability exp(-(1 - z) * load).
ErrorModel::ErrorModel(std::uint32_t lines_per_key, std::uint32_t bits_per_line,
                       std::uint32_t line_cells)
    : lines_per_key_(lines_per_key) {
  const Distribution chance = distinct_bits(bits_per_line, line_cells);
  for (std::uint32_t bits = 1; bits <= bits_per_line; ++bits) {
    double signed_binomial = 1;
    for (std::uint32_t clear = 0; clear <= bits; ++clear) {
      terms_[clear].weight += chance[bits] * signed_binomial;
      signed_binomial *= -static_cast<double>(bits - clear) / (clear + 1);
    }
  }
  for (std::uint32_t clear = 0; clear <= bits_per_line; ++clear) {
    terms_[clear].decay = 1 - std::pow(1 - static_cast<double>(clear) / line_cells, bits_per_line);
  }
}

double ErrorModel::rate_at_load(double load) const {
  // The weights sum to zero, so expm1 gives the same sum with far less cancellation.
  double line_rate = 0;
  for (const Term& term : terms_) line_rate += term.weight * std::expm1(-term.decay * load);
  return std::pow(std::clamp(line_rate, 0.0, 1.0), lines_per_key_);
}

double ErrorModel::load_at_rate(double rate) const {
  double low = 0;
  double high = kSaturatingLoad;
  for (int step = 0; step < 36; ++step) {
    const double middle = (low + high) / 2;
    (rate_at_load(middle) <= rate ? low : high) = middle;
  }
  return low;
}

double ErrorModel::items_at_load(double load) const {
  // The integral of (1 - rate) over the load, by Simpson's rule.
  constexpr int kSteps = 16;
  double sum = rate_at_load(load);
  for (int step = 1; step < kSteps; ++step) {
    sum += (step % 2 == 1 ? 4 : 2) * rate_at_load(load * step / kSteps);
  }
  return load - sum * load / (3 * kSteps);
}

double ErrorModel::load_at_items(double items_per_line) const {
  // Newton's method. The curve is concave, so the steps approach the answer from below.
  double load = items_per_line;
  for (int step = 0; step < 20; ++step) {
    const double missing = items_per_line - items_at_load(load);
    const double slope = 1 - rate_at_load(load);
    if (missing <= 1e-7 * items_per_line || slope < 1e-4) break;
    load += missing / slope;
  }
  return load;
}

}  // namespace bloomgate::filter
