#pragma once

// A kernel is a file of src/cuda/kernels behind a generated heading. The heading gives it constants, types, a
// struct `Args` of its arguments and, through codegen/result.h, the functions that finish its results:
//
//   Source k(site, "range");                     constexpr int V = 4;
//   k.constant("V", 4);                          struct Args { I count; };
//   k.number("count", count);                    #include "range.cuh"
//   return k.over(count / 4);
//
// Constants and types are compiled in. Arguments are not, so sizes that vary between runs must be arguments.

#include <functional>
#include <vector>

#include "cuda/codegen/code.h"
#include "cuda/codegen/compiler.h"
#include "runtime/step.h"

namespace sardonyx::cuda {

struct Engine;

/// Where a step finds an operand when it runs.
struct Place {
  enum class Kind : uint8_t { kInput, kOutput, kScratch };
  Kind kind = Kind::kInput;
  size_t index = 0;  ///< For scratch, its offset.

  static Place input(size_t index) { return {Kind::kInput, index}; }
  static Place output(size_t index) { return {Kind::kOutput, index}; }
  static Place scratch(size_t offset) { return {Kind::kScratch, offset}; }
  void* in(const Call& call) const;
};

/// Takes the position of an element in a dense tensor to an offset in another. Axes that run on from each
/// other are merged, so most walks need one division or none.
struct Walk {
  /// Outermost first, as in a shape.
  Walk(const Shape& all_sizes, const Shape& all_strides);
  /// Reads a tensor of shape `from` as if broadcast to `to`.
  static Walk broadcasting(const Shape& from, const Shape& to);

  Shape sizes;  ///< Innermost first, and never empty.
  Shape strides;
};

Shape dense_strides(const Shape& shape);
/// The strides of `from`, for `rank` axes, with zero where it is broadcast.
Shape broadcast_strides(const Shape& from, size_t rank);

struct Geometry {
  int64_t blocks = 1;
  int threads = 256;
  size_t shared_bytes = 0;
  int cluster = 1;
  bool on_demand = false;  ///< It is unlikely to run, so it is not compiled until it does.
};

class Source {
 public:
  /// Fills an argument whose value depends on the run's addresses.
  using Filler = std::function<void(const Call& call, void* argument)>;

  /// `name` is the kernel's, and its file's.
  Source(Engine& engine, Binding& binding, Literal name);

  void constant(const Code& name, int64_t value);
  void type(const Code& name, DType dtype);
  /// Goes after `Args`.
  void define(const Code& code) { definitions_ += code; }

  // Each of these adds an argument.
  void pointer(const Code& name, DType dtype, Place place);
  void pointers(const Code& name, DType dtype, const std::vector<Place>& places);
  /// A pointer to a copy of a host tensor, which the step makes on its first run.
  void table(const Code& name, Tensor values);
  /// Of the index type `I`, which has 32 bits unless a tensor or a number needs more.
  void number(const Code& name, int64_t value);
  void numbers(const Code& name, const Shape& values);
  /// A number that the kernel divides by, with a multiplication and a shift.
  void divisor(const Code& name, int64_t value);
  void divisors(const Code& name, const Shape& values);
  void walk(const Code& name, const Walk& walk);
  void real(const Code& name, double value);
  /// An int64, whatever the index type.
  void integer(const Code& name, int64_t value);
  void tensor_map(const Code& name, Filler encode);
  /// `fault`, through which the kernel reports bad data. `message` may have a {0} and a {1}.
  void fault(Literal message);
  /// The kernel computes indices up to this size.
  void reaches(int64_t extent);

  Step launch(const Geometry& geometry) const;
  /// With a thread for each of `count` items, which is also the argument `count`.
  Step over(int64_t count, bool on_demand = false);

 private:
  struct Field {
    enum class Kind : uint8_t { kIndex, kDivisor, kWord, kFilled };
    Kind kind;
    int64_t value = 0;  // for kFilled, its size, which is its alignment too
    Filler fill;
  };

  void declare(const Code& type, const Code& name);
  void add(Field::Kind kind, const Shape& values);
  void add_address(Place place);

  Engine& engine_;
  Binding& binding_;
  Literal name_;
  Code heading_, arguments_, definitions_;
  std::vector<Field> fields_;
  bool wide_ = false;
};

}  // namespace sardonyx::cuda
