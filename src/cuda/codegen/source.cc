#include "cuda/codegen/source.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cuda/stream.h"
#include "runtime/transfer.h"

namespace sardonyx::cuda {
namespace {

// Leaves room for a kernel to add two indices, or to round one up.
constexpr int64_t kNarrowIndexLimit = int64_t{1} << 30;
constexpr size_t kMostArgumentBytes = 4096;

/// Lays values out as the fields of a C++ struct.
struct ArgumentBytes {
  size_t reserve(size_t size) {
    alignment = std::max(alignment, size);
    const size_t offset = round_up(bytes.size(), size);
    bytes.resize(offset + size);
    return offset;
  }
  template <class T>
  void push(T value) {
    const size_t offset = reserve(sizeof(T));
    std::memcpy(&bytes[offset], &value, sizeof(T));
  }

  std::vector<std::byte> bytes;
  size_t alignment = 1;
};

/// The multiplier and the shift of `Divisor` in prelude.cuh.
void push_reciprocal(ArgumentBytes& arguments, uint32_t divisor) {
  const auto shift = static_cast<uint32_t>(std::bit_width(divisor - 1));
  arguments.push(static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1));
  arguments.push(shift);
}

void launch_kernel(Stream& stream, Function& function, const Geometry& geometry, void* arguments) {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (stream.engine().gpu.capability >= 90) {
    // The kernel starts while the one before it still runs, and waits for that in `await_inputs`.
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (geometry.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(geometry.cluster), 1, 1};
  }
  const CUlaunchConfig config = {static_cast<unsigned>(geometry.blocks),
                                 1,
                                 1,
                                 static_cast<unsigned>(geometry.threads),
                                 1,
                                 1,
                                 static_cast<unsigned>(geometry.shared_bytes),
                                 stream.handle(),
                                 attributes.data(),
                                 count};
  check(driver().cuLaunchKernelEx(&config, function.get(), &arguments, nullptr), "launch a kernel");
}

}  // namespace

void* Place::in(const Call& call) const {
  if (kind == Kind::kScratch) return call.scratch(index);
  return (kind == Kind::kInput ? call.inputs : call.outputs)[index];
}

Walk::Walk(const Shape& all_sizes, const Shape& all_strides) {
  for (size_t axis = all_sizes.size(); axis-- > 0;) {
    if (all_sizes[axis] == 1) continue;
    if (!sizes.empty() && all_strides[axis] == sizes.back() * strides.back()) {
      sizes.back() *= all_sizes[axis];
    } else {
      sizes.push_back(all_sizes[axis]);
      strides.push_back(all_strides[axis]);
    }
  }
  if (sizes.empty()) sizes = {1}, strides = {0};
}

Walk Walk::broadcasting(const Shape& from, const Shape& to) {
  return {to, broadcast_strides(from, to.size())};
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  // An empty tensor's sizes may have any product, and its strides are never used.
  if (element_count(shape) == 0) return strides;
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast_strides(const Shape& from, size_t rank) {
  const Shape dense = dense_strides(from);
  Shape strides(rank - from.size(), 0);
  for (size_t axis = 0; axis < from.size(); ++axis) strides.push_back(from[axis] == 1 ? 0 : dense[axis]);
  return strides;
}

Source::Source(Engine& engine, Binding& binding, Literal name)
    : engine_(engine), binding_(binding), name_(name) {
  for (size_t i = 0; i < binding.input_count(); ++i) reaches(binding.in(i).size);
  reaches(binding.out(0).size);
}

void Source::constant(const Code& name, int64_t value) {
  heading_ += Code("constexpr int $ = $;\n", {name, value});
}

void Source::type(const Code& name, DType dtype) {
  heading_ += Code("using $ = $;\n", {name, Code::type(dtype)});
}

void Source::reaches(int64_t extent) { wide_ |= extent >= kNarrowIndexLimit || extent <= -kNarrowIndexLimit; }

void Source::declare(const Code& type, const Code& name) { arguments_ += Code("  $ $;\n", {type, name}); }

void Source::add(Field::Kind kind, const Shape& values) {
  ensure(!values.empty(), "an argument has a value");
  for (const int64_t value : values) {
    if (kind != Field::Kind::kWord) reaches(value);
    fields_.push_back({kind, value});
  }
}

void Source::add_address(Place place) {
  fields_.push_back({Field::Kind::kFilled, sizeof(void*), [place](const Call& call, void* argument) {
                       *static_cast<void**>(argument) = place.in(call);
                     }});
}

void Source::pointer(const Code& name, DType dtype, Place place) {
  declare(Code("$*", {Code::type(dtype)}), name);
  add_address(place);
}

void Source::pointers(const Code& name, DType dtype, const std::vector<Place>& places) {
  declare(Code("$*", {Code::type(dtype)}), Code("$[$]", {name, places.size()}));
  for (const Place place : places) add_address(place);
}

void Source::table(const Code& name, Tensor values) {
  declare(Code("const $*", {Code::type(values.dtype())}), name);
  fields_.push_back({Field::Kind::kFilled, sizeof(void*),
                     [held = std::make_shared<Tensor>(std::move(values))](const Call& call, void* argument) {
                       *held = move_to(*held, Stream::of(call).engine().device(), call.queue);
                       *static_cast<void**>(argument) = held->data();
                     }});
}

void Source::number(const Code& name, int64_t value) {
  declare("I", name);
  add(Field::Kind::kIndex, {value});
}

void Source::numbers(const Code& name, const Shape& values) {
  declare("I", Code("$[$]", {name, values.size()}));
  add(Field::Kind::kIndex, values);
}

void Source::divisor(const Code& name, int64_t value) {
  declare("Divisor", name);
  add(Field::Kind::kDivisor, {value});
}

void Source::divisors(const Code& name, const Shape& values) {
  declare("Divisor", Code("$[$]", {name, values.size()}));
  add(Field::Kind::kDivisor, values);
}

void Source::walk(const Code& name, const Walk& walk) {
  declare(Code("Walk<$>", {walk.sizes.size()}), name);
  add(Field::Kind::kDivisor, walk.sizes);
  add(Field::Kind::kIndex, walk.strides);
}

void Source::real(const Code& name, double value) {
  declare("double", name);
  add(Field::Kind::kWord, {std::bit_cast<int64_t>(value)});
}

void Source::integer(const Code& name, int64_t value) {
  declare("i64", name);
  add(Field::Kind::kWord, {value});
}

void Source::tensor_map(const Code& name, Filler encode) {
  declare("TensorMap", name);
  fields_.push_back({Field::Kind::kFilled, sizeof(CUtensorMap), std::move(encode)});
}

void Source::fault(Literal message) {
  declare("Fault", "fault");
  fields_.push_back({Field::Kind::kFilled, sizeof(void*), [](const Call& call, void* argument) {
                       *static_cast<void**>(argument) = Stream::of(call).fault_report();
                     }});
  add(Field::Kind::kWord, {engine_.faults.number(binding_.operation().origin, message.text)});
}

Step Source::launch(const Geometry& geometry) const {
  require(geometry.blocks <= INT32_MAX, "the tensor is too large for one kernel");
  ArgumentBytes arguments;
  std::vector<std::pair<size_t, Filler>> fillers;
  for (const auto& [kind, value, fill] : fields_) {
    const int64_t held = kind == Field::Kind::kDivisor ? std::max<int64_t>(value, 1) : value;
    if (kind == Field::Kind::kFilled) {
      fillers.emplace_back(arguments.reserve(static_cast<size_t>(value)), fill);
    } else if (wide_ || kind == Field::Kind::kWord) {
      arguments.push(held);
    } else {
      arguments.push(static_cast<int32_t>(held));
      if (kind == Field::Kind::kDivisor) push_reciprocal(arguments, static_cast<uint32_t>(held));
    }
  }
  const size_t size = round_up(arguments.bytes.size(), arguments.alignment);
  if (size > kMostArgumentBytes) fail(ErrorCode::kNotImplemented, "there are too many axes for a GPU kernel");

  const Code source(
      "#define WIDE $\n#define THREADS $\n#include \"prelude.cuh\"\n$struct Args {\n$};\n"
      "static_assert(sizeof(Args) == $);\n$#include \"$.cuh\"\n",
      {int{wide_}, geometry.threads, heading_, arguments_, size, definitions_, name_});
  Function& function = engine_.compiler.function(name_.text, source.text());
  if (!geometry.on_demand) function.start();
  return [&function, geometry, bytes = std::move(arguments.bytes),
          fillers = std::move(fillers)](const Call& call) {
    alignas(sizeof(CUtensorMap)) std::array<std::byte, kMostArgumentBytes> filled;
    std::ranges::copy(bytes, filled.begin());
    for (const auto& [offset, fill] : fillers) fill(call, &filled[offset]);
    launch_kernel(Stream::of(call), function, geometry, filled.data());
  };
}

Step Source::over(int64_t count, bool on_demand) {
  number("count", count);
  constexpr int kThreads = 128;
  return launch({.blocks = ceil_div(count, kThreads), .threads = kThreads, .on_demand = on_demand});
}

}  // namespace sardonyx::cuda
