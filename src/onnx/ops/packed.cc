// Codes that are packed into bytes. These operators are meant for weights, so they are spelled out as integer
// arithmetic, which folds as the model loads.

#include <algorithm>
#include <bit>

#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

/// 1, radix, radix², ...
Val powers(Builder& builder, int64_t radix, int64_t count) {
  Shape values = {1};
  while (std::ssize(values) < count) values.push_back(checked_mul(values.back(), radix));
  return builder.ints(values);
}

Val groups_in(Val count, int64_t size) {
  return (count + static_cast<double>(size - 1)) / static_cast<double>(size);
}

/// Each int64 becomes `count` digits along the last axis, the lowest first.
Val to_digits(Val x, int64_t radix, int64_t count) {
  const Val shifted = unsqueeze(x, {x.rank()}) / powers(x.builder(), radix, count);
  return flatten(apply(Math::kMod, shifted, static_cast<double>(radix)), x.rank() - 1, x.rank() + 1);
}

/// The reverse, with zeros for the digits that the last number lacks.
Val from_digits(Val x, int64_t radix, int64_t count) {
  const Val numbers = groups_in(size_of(x, -1), count);
  const Val padded = pad(x, -1, 0, numbers * static_cast<double>(count) - size_of(x, -1));
  const Val digits = reshape(padded, {shape_of(x, axis_range(0, x.rank() - 1)), numbers, count});
  return squeeze(sum_keep(digits * powers(x.builder(), radix, count), {-1}), {x.rank()});
}

/// The attributes of Pack and Unpack: `size` codes below `radix` share `bits` bits.
struct Grouping {
  explicit Grouping(Import& n) {
    const int64_t code_bits = n.int_attr("bits", 1);
    require(n.has("bits") != (n.has("radix") || n.has("group_size")) && code_bits >= 1 && code_bits <= 8,
            "expected either bits from 1 to 8, or a radix and a group_size");
    radix = n.has("bits") ? 1 << code_bits : n.int_attr("radix");
    size = n.has("bits") ? 1 : n.int_attr("group_size");
    require(radix >= 2 && radix <= 256 && size >= 1, "there are no groups of {} codes below {}", size, radix);
    int64_t values = 1;
    for (int64_t i = 0; i < size; ++i) values = checked_mul(values, radix);
    bits = std::bit_width(static_cast<uint64_t>(values - 1));
  }

  int64_t radix;
  int64_t size;
  int64_t bits;
};

int word_bits(DType dtype) {
  require(dtype == DType::kUInt8 || dtype == DType::kUInt32, "words must be uint8 or uint32, not {}", dtype);
  return bit_width(dtype);
}

Val pack(Import& n) {
  const auto [radix, size, bits] = Grouping(n);
  const int axis = n.axis_attr("axis", n.input(0).rank(), -1);
  const DType word = n.dtype_attr("output_type", DType::kUInt8);
  const Val groups = from_digits(cast(move_axis(n.input(0), axis, -1), DType::kInt64), radix, size);
  return move_axis(cast(from_digits(to_digits(groups, 2, bits), 2, word_bits(word)), word), -1, axis);
}

Val unpack(Import& n) {
  const auto [radix, size, bits] = Grouping(n);
  const int axis = n.axis_attr("axis", n.input(0).rank(), -1);
  const int width = word_bits(n.input(0).dtype());
  const Val count = reshape(n.input(1), {});
  const Val used = groups_in(count, size) * static_cast<double>(bits);
  const Val spare = size_of(n.input(0), axis) - groups_in(used, width);
  const Val words =
      checked(n.input(0), {count, spare, -spare}, "the words are not as many as the count needs");
  const Val stream = slice(to_digits(cast(move_axis(words, axis, -1), DType::kInt64), 2, width), -1, 0, used);
  const Val codes = slice(to_digits(from_digits(stream, 2, bits), radix, size), -1, 0, count);
  return move_axis(cast(codes, DType::kUInt8), -1, axis);
}

/// The blocks of a GGUF tensor, one in each row. Each field that is read from them is a matrix with the same
/// rows.
class Blocks {
 public:
  explicit Blocks(Val bytes) : bytes_(bytes) {}

  Val bytes(int first, int count) const { return slice(bytes_, 1, first, first + count); }
  Val signed_bytes(int first, int count) const {
    return apply({.fn = Math::kBitCast, .to = DType::kInt8}, bytes(first, count));
  }
  Val half(int first) const { return little_endian(first, DType::kUInt16, DType::kFloat16); }
  Val single(int first) const { return little_endian(first, DType::kUInt32, DType::kFloat32); }

  /// Fields of `bits` bits. Each `run` of bytes gives first all its lowest fields, then all the next, and so
  /// on.
  Val fields(int first, int count, int bits, int run) const {
    const Val shifts = cast(powers(builder(), 1 << bits, 8 / bits), DType::kUInt8);
    return flatten(apply(Math::kMod, in_runs(first, count, run) / unsqueeze(shifts, {1}), 1 << bits), 1, 4);
  }
  /// Base-3 digits, the highest first, of bytes that are fractions of 256.
  Val trits(int first, int count, int digits) const {
    const Val shifted =
        in_runs(first, count, count) * unsqueeze(cast(powers(builder(), 3, digits), DType::kUInt8), {1});
    return flatten(floor(real(shifted) * (3.0 / 256)), 1, 4);
  }
  Val look_up(const Shape& table, Val codes) const {
    return gather(real(builder().ints(table)), cast(codes, DType::kInt32), 0);
  }

  static Val real(Val x) { return cast(x, DType::kFloat32); }
  /// Each row of the values is cut into as many equal parts as there are scales, and as minimums to subtract.
  static Val scaled(Val values, Val scales, Val minimums = {}) {
    const int64_t parts = scales.dim(1).value();
    const Val cut = reshape(real(values), {size_of(values, 0), parts, values.dim(1).value() / parts}) *
                    unsqueeze(scales, {2});
    return flatten(minimums ? cut - unsqueeze(minimums, {2}) : cut, 1, 3);
  }

 private:
  Builder& builder() const { return bytes_.builder(); }
  Val in_runs(int first, int count, int run) const {
    return reshape(bytes(first, count), {size_of(bytes_, 0), count / run, 1, run});
  }
  Val little_endian(int first, DType word, DType dtype) const {
    const int count = static_cast<int>(element_size(word));
    return real(apply({.fn = Math::kBitCast, .to = dtype},
                      cast(from_digits(cast(bytes(first, count), DType::kInt64), 256, count), word)));
  }

  Val bytes_;
};

constexpr auto real = Blocks::real;

Val nonlinear(const Blocks& b, Val codes) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

/// Twice the value of a float4e2m1.
Val doubled_float4(const Blocks& b, Val codes) {
  return b.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Val five_bits(const Blocks& b, int first) {
  return real(b.fields(first + 4, 16, 4, 16) + b.fields(first, 4, 1, 1) * 16);
}

/// Eight scales and eight minimums of six bits each.
Val with_six_bit_scales(const Blocks& b, Val codes) {
  const auto six_bits = [&](int first, int nibble) {
    const Val last =
        slice(b.fields(12, 4, 4, 4), 1, 4 * nibble, 4 * nibble + 4) + b.bytes(first, 4) / 64 * 16;
    return real(concat({b.bytes(first, 4) & 63, last}, 1));
  };
  return Blocks::scaled(codes, b.half(0) * six_bits(4, 0), b.half(2) * six_bits(8, 1));
}

Val decode_q2_k(const Blocks& b) {
  return Blocks::scaled(b.fields(16, 64, 2, 32), b.half(80) * real(b.bytes(0, 16) & 15),
                        b.half(82) * real(b.bytes(0, 16) / 16));
}

Val decode_q3_k(const Blocks& b) {
  const Val scales = real(b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16) - 32;
  return Blocks::scaled(real(b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4) - 4, b.half(108) * scales);
}

Val decode_q6_k(const Blocks& b) {
  const Val codes = real(b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16) - 32;
  return Blocks::scaled(codes, b.half(208) * real(b.signed_bytes(192, 16)));
}

Val decode_iq4_xs(const Blocks& b) {
  const Val scales = real(b.fields(4, 4, 4, 1) + b.fields(2, 2, 2, 1) * 16) - 32;
  return Blocks::scaled(nonlinear(b, b.fields(8, 128, 4, 16)), b.half(0) * scales);
}

Val decode_tq1_0(const Blocks& b) {
  return b.half(52) * (concat({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}, 1) - 1);
}

Val decode_mxfp4(const Blocks& b) {
  const Val exponent = cast(b.bytes(0, 1), DType::kFloat64) - 128;
  return real(apply(Math::kPow, 2, exponent)) * doubled_float4(b, b.fields(1, 16, 4, 16));
}

/// The scales are float8e4m3 without a sign, where the code of NaN counts as zero.
Val decode_nvfp4(const Blocks& b) {
  const Val codes = b.bytes(0, 4);
  const Val scales = real(apply({.fn = Math::kBitCast, .to = DType::kFloat8E4M3FN}, codes & 127));
  return Blocks::scaled(doubled_float4(b, b.fields(4, 32, 4, 8)),
                        where(equal(codes, 127), 0, where(equal(codes, 255), 480, scales)) / 2);
}

struct Layout {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Val (*decode)(const Blocks&);
};

// clang-format off
constexpr Layout kLayouts[] = {
    {"gguf:q1_0", 128, 18, [](const Blocks& b) { return b.half(0) * (real(b.fields(2, 16, 1, 1)) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](const Blocks& b) { return b.half(0) * (real(b.fields(2, 16, 2, 1)) - 1); }},
    {"gguf:q4_0", 32, 18, [](const Blocks& b) { return b.half(0) * (real(b.fields(2, 16, 4, 16)) - 8); }},
    {"gguf:q4_1", 32, 20, [](const Blocks& b) { return b.half(0) * real(b.fields(4, 16, 4, 16)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return b.half(0) * (five_bits(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return b.half(0) * five_bits(b, 4) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.half(0) * real(b.signed_bytes(2, 32)); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.half(0) * real(b.signed_bytes(4, 32)); }},
    {"gguf:q2_k", 256, 84, decode_q2_k},
    {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144, [](const Blocks& b) { return with_six_bit_scales(b, b.fields(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176, [](const Blocks& b) {
       return with_six_bit_scales(b, b.fields(48, 128, 4, 32) + b.fields(16, 32, 1, 32) * 16); }},
    {"gguf:q6_k", 256, 210, decode_q6_k},
    {"gguf:q8_k", 256, 292, [](const Blocks& b) { return b.single(0) * real(b.signed_bytes(4, 256)); }},
    {"gguf:iq4_nl", 32, 18, [](const Blocks& b) { return b.half(0) * nonlinear(b, b.fields(2, 16, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},
    {"gguf:tq2_0", 256, 66, [](const Blocks& b) { return b.half(64) * (real(b.fields(0, 64, 2, 32)) - 1); }},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},
    {"gguf:nvfp4", 64, 36, decode_nvfp4},
};
// clang-format on

Val dequantize_packed(Import& n) {
  const std::string name = n.string_attr("format");
  const Layout* layout = std::ranges::find(kLayouts, name, &Layout::name);
  if (layout == std::end(kLayouts))
    fail(ErrorCode::kNotImplemented, "the format '{}' is not supported", name);
  const Shape shape = n.ints_attr("shape");
  require(!shape.empty() && shape.back() % layout->elements == 0,
          "the shape {} does not end in whole blocks of {}", shape, layout->elements);
  require(n.input(0).dtype() == DType::kUInt8, "expected bytes, got {}", n.input(0).type());
  const Blocks blocks(reshape(n.input(0), {element_count(shape) / layout->elements, layout->bytes}));
  return cast(reshape(layout->decode(blocks), {n.builder().ints(shape)}),
              n.dtype_attr("output_dtype", DType::kFloat32));
}

}  // namespace

Family packed_operators() {
  return {kOnnxDomain, {{"Pack", pack}, {"Unpack", unpack}, {"DequantizePacked", dequantize_packed}}};
}

}  // namespace sardonyx::onnx
