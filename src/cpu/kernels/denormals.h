#pragma once

#include <cstdint>

namespace sardonyx::cpu {

/// While one lives, this thread's arithmetic takes denormal floats as zero, since they can be dozens of times
/// slower. An inner one costs next to nothing, so a caller of many small products may hold one around them.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read()) {
    if ((saved_ & kBits) != kBits) write(saved_ | kBits);
  }
  ~FlushDenormals() {
    if ((saved_ & kBits) != kBits) write(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__x86_64__)
  using State = uint32_t;
  static constexpr State kBits = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static State read() { return __builtin_ia32_stmxcsr(); }
  static void write(State state) { asm volatile("ldmxcsr %0" : : "m"(state) : "memory"); }
#elif defined(__aarch64__)
  using State = uint64_t;
  static constexpr State kBits = State{1} << 24;  // FPCR: flush to zero
  static State read() {
    State state = 0;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void write(State state) { asm volatile("msr fpcr, %0" : : "r"(state) : "memory"); }
#else
  using State = uint32_t;
  static constexpr State kBits = 0;
  static State read() { return 0; }
  static void write(State /*state*/) {}
#endif

  State saved_;
};

}  // namespace sardonyx::cpu
