#pragma once

// The forward Fourier transform of any length, in doubles, on four signals at once: one in each vector lane.
// It is Stockham's algorithm, which needs no reordering, with a stage for each factor of the length. A length
// with a large prime factor becomes a convolution of a power of two, after Bluestein.

#include <array>
#include <complex>
#include <cstdint>
#include <vector>

namespace sardonyx::cpu {

inline constexpr int kFftLanes = 4;

/// One complex sample of each signal.
struct FftSample {
  std::array<double, kFftLanes> real;
  std::array<double, kFftLanes> imag;
};

class Fft {
 public:
  explicit Fft(int64_t length);

  /// The samples that `run` needs room for.
  int64_t room() const { return 2 * static_cast<int64_t>(roots_.size()); }
  /// Transforms the first `length` samples, and returns where in the room the result lies.
  FftSample* run(FftSample* samples) const;

 private:
  FftSample* run_stages(FftSample* from, FftSample* to) const;
  void prepare_convolution(int64_t length);

  std::vector<int> factors_;
  std::vector<std::complex<double>> roots_;  // of unity, one for each sample that the stages transform
  std::vector<std::complex<double>> chirp_;  // empty unless it runs as a convolution
  std::vector<std::complex<double>> filter_;
};

}  // namespace sardonyx::cpu
