// What every kernel starts with. NVRTC compiles these files with no headers of NVIDIA's, and takes each
// function as a device function. WIDE and THREADS come from the generated heading: see codegen/source.h.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS) void
#define ARGS const __grid_constant__ Args a
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define INFINITE __int_as_float(0x7F800000)

extern __shared__ __align__(1024) u8 shared[];

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <bool CONDITION, class A, class B>
struct Either {
  using Type = A;
};
template <class A, class B>
struct Either<false, A, B> {
  using Type = B;
};
template <bool CONDITION, class A, class B>
using If = typename Either<CONDITION, A, B>::Type;

/// On Hopper and later a kernel starts while the one before it still runs. Until this returns it may read
/// only constants, and write nothing. It then lets the next kernel start in the same way.
inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Indices

#if WIDE
using I = i64;
struct Divisor {
  I value;
  I quotient(I n) const { return n / value; }
};
#else
using I = i32;
struct Divisor {
  I value;
  u32 multiplier, shift;
  I quotient(I n) const { return (__umulhi(n, multiplier) + n) >> shift; }
};
#endif

/// Divides `n`, which must not be negative, and returns the remainder.
inline I peel(I& n, const Divisor& divisor) {
  const I whole = n;
  n = divisor.quotient(n);
  return whole - n * divisor.value;
}

template <int RANK>
struct Walk {
  Divisor sizes[RANK];
  I strides[RANK];

  I operator()(I position) const {
    I offset = 0;
    UNROLL for (int axis = 0; axis + 1 < RANK; ++axis) offset += peel(position, sizes[axis]) * strides[axis];
    return offset + position * strides[RANK - 1];
  }
};

inline I thread_index() { return I(blockIdx.x) * THREADS + threadIdx.x; }

struct Fault {
  i64* report;
  i64 number;

  /// The first to come fills in the report. A GPU's atomics on host memory need only bind its own threads.
  void raise(i64 first = 0, i64 second = 0) const {
    if (*reinterpret_cast<volatile i64*>(report) != 0 ||
        atomicCAS(reinterpret_cast<u64*>(report), 0, number) != 0)
      return;
    report[1] = first;
    report[2] = second;
  }
};

struct alignas(128) TensorMap {
  u64 opaque[16];
};

// Elements

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
template <class T>
constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;

/// The value to compute on.
template <class T>
T widen(T x) {
  return x;
}
inline float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
inline float widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
template <class T>
using Wide = decltype(widen(T()));

/// Two floats as neighbouring halves.
template <class Half>
u32 pack(float low, float high) {
  u32 pair;
  if constexpr (is_same<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <class To, class From>
To to(From x) {
  if constexpr (is_same<To, From>) {
    return x;
  } else if constexpr (!is_half<To>) {
    return To(widen(x));
  } else if constexpr (is_same<Wide<From>, float>) {
    return {u16(pack<To>(widen(x), 0))};
  } else {
    // Rounding to odd on the way makes two roundings as good as one.
    const float near = __double2float_rz(double(x));
    return to<To>(__uint_as_float(__float_as_uint(near) | (near != double(x) ? 1 : 0)));
  }
}

template <class T, int N>
struct Vec {
  T items[N];
  T& operator[](int i) { return items[i]; }
  const T& operator[](int i) const { return items[i]; }
};

template <int N, class Fn>
auto generate(Fn fn) {
  Vec<decltype(fn(0)), N> result;
  UNROLL for (int j = 0; j < N; ++j) result[j] = fn(j);
  return result;
}

template <class To, class From>
To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &from, sizeof(To));
  return result;
}

template <class To, class From, int N>
Vec<To, N> convert(const Vec<From, N>& x) {
  if constexpr (is_half<To> && is_same<From, float> && N % 2 == 0) {
    return reinterpret<Vec<To, N>>(generate<N / 2>([&](int j) { return pack<To>(x[2 * j], x[2 * j + 1]); }));
  } else {
    return generate<N>([&](int j) { return to<To>(x[j]); });
  }
}

/// The widest unit that moves so many bytes, from an address that is aligned for it.
template <int BYTES>
using Word = If<(BYTES >= 16), uint4, If<BYTES == 8, uint2, If<BYTES == 4, u32, If<BYTES == 2, u16, u8>>>>;

template <int N, class T>
Vec<T, N> load(const T* from) {
  using W = Word<sizeof(T) * N>;
  return reinterpret<Vec<T, N>>(
      generate<sizeof(T) * N / sizeof(W)>([&](int j) { return reinterpret_cast<const W*>(from)[j]; }));
}

/// Zeros, and no access, unless `inside`.
template <int N, class T>
Vec<T, N> load_if(bool inside, const T* from) {
  using W = Word<sizeof(T) * N>;
  return reinterpret<Vec<T, N>>(generate<sizeof(T) * N / sizeof(W)>([&](int j) {
    W word{};
    if (inside) word = reinterpret_cast<const W*>(from)[j];
    return word;
  }));
}

template <int N, class T>
void store(T* to, const Vec<T, N>& values) {
  using W = Word<sizeof(T) * N>;
  constexpr int WORDS = sizeof(T) * N / sizeof(W);
  const auto words = reinterpret<Vec<W, WORDS>>(values);
  UNROLL for (int j = 0; j < WORDS; ++j) reinterpret_cast<W*>(to)[j] = words[j];
}

inline u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

/// Within 2 units in the last place, and zero for a denormal.
inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
constexpr float LOG2_E = 1.4426950408889634f;
