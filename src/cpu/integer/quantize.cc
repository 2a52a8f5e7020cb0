// The primitives that make bytes one element at a time.

#include "cpu/integer/quantize.h"

#include <algorithm>

#include "base/scalar.h"
#include "cpu/integer/stages.h"
#include "ops/quantize.h"

namespace sardonyx::cpu {
namespace {

/// Whether a scale or zero point is one element, or else one for each run of x's last axes.
bool is_per_run(const Type& parameter, const Type& x) {
  if (parameter.known_size() == 1) return true;
  return parameter.rank() >= 2 && parameter.rank() <= x.rank() &&
         parameter.dim(0) == x.dim(-parameter.rank()) && product(std::span(parameter.dims).subspan(1)) == 1;
}

Step bind_quantize(Binding& b) {
  const DType dtype = b.out(0).dtype;
  ensure(b.in(0).dtype == DType::kFloat32 && is_8_bit_integer(dtype), "other quantizers are expanded");
  const int64_t count = b.out(0).size;
  const int64_t scales = b.in(1).size;
  const int64_t zeros = b.in(2).size;
  const int rank = b.out(0).rank();
  const int64_t run = scales == 1 ? count : b.out(0).size_between(rank - b.in(1).rank() + 1, rank);
  return [=](const Call& call) {
    call.team.for_ranges(count, 8192, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t index = begin / run; begin < end; begin = ++index * run) {
        const Rounding rounding =
            rounding_to(dtype, static_cast<int>(load_int(dtype, call.in(2), index % zeros)));
        quantize_bytes(call.in<float>(0) + begin, std::min(end, (index + 1) * run) - begin,
                       call.in<float>(1)[index % scales], rounding, call.out<uint8_t>(0) + begin);
      }
    });
  };
}

Step bind_byte_map(Binding& b) {
  b.may_overwrite(0, 0);
  return [count = b.out(0).size](const Call& call) {
    call.team.for_ranges(count, 8192, [&](int64_t begin, int64_t end, int /*worker*/) {
      look_up_bytes(call.in<uint8_t>(0) + begin, end - begin, call.in<uint8_t>(1),
                    call.out<uint8_t>(0) + begin);
    });
  };
}

}  // namespace

bool has_quantize_kernel(const Node& node) {
  const Type& x = node.input(0)->type;
  const Type& scale = node.input(1)->type;
  const Type& zero = node.input(2)->type;
  // Short runs are quicker as arithmetic.
  const auto is_long = [&] {
    return !provably_at_most(product(std::span(x.dims).last(scale.dims.size() - 1)), 255);
  };
  return x.dtype == DType::kFloat32 && is_8_bit_integer(zero.dtype) && is_per_run(scale, x) &&
         (scale.known_size() == 1 || is_long()) && (zero.known_size() == 1 || zero.dims == scale.dims);
}

KernelTable quantize_kernels() { return {{Quantize::def, bind_quantize}, {ByteMap::def, bind_byte_map}}; }

}  // namespace sardonyx::cpu
