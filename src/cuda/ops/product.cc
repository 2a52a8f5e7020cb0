#include "cuda/ops/product.h"

#include <cmath>
#include <utility>

#include "cuda/ops/operator.h"
#include "ops/matmul.h"

namespace sardonyx::cuda {
namespace {

// Below this a product is bound by latency, where our kernel wins, so the libraries are not even loaded.
constexpr double kLeastLibraryFlops = 2e9;

/// The site's epilogue, if a library can run all of it.
std::optional<LibraryEpilogue> match_epilogue(const Result& result, const Product& product) {
  if (result.to.dtype != product.dtype) return std::nullopt;
  LibraryEpilogue matched{.to = result.to.place};
  // For each register, the input that it holds, perhaps widened. Zero stands for the running value.
  std::vector<size_t> holds;
  for (size_t i = 0; i <= result.inputs.size(); ++i) holds.push_back(i);
  size_t running = 0;
  for (const auto& [op, operands, dtype] : result.chain.instructions) {
    const bool keeps_value = op.fn == Math::kCast && (dtype == DType::kFloat32 || dtype == product.dtype);
    if (keeps_value && holds[operands[0]] != 0) {
      holds.push_back(holds[operands[0]]);
      continue;
    }
    if (op.fn == Math::kAdd && !matched.relu && (operands[0] == running || operands[1] == running)) {
      const size_t other = holds[operands[operands[0] == running ? 1 : 0]];
      if (other == 0 || result.inputs[other - 1].dtype != product.dtype) return std::nullopt;
      const Located& term = result.inputs[other - 1];
      const int64_t size = element_count(term.shape);
      if (!matched.bias && size == product.columns && !term.shape.empty() && term.shape.back() == size) {
        matched.bias = term.place;
      } else if (!matched.residual && size == result.size()) {
        matched.residual = term.place;
      } else {
        return std::nullopt;
      }
    } else if (op.fn == Math::kClamp && op.alpha == 0 && op.beta == INFINITY && operands[0] == running) {
      matched.relu = true;
    } else if (!keeps_value || operands[0] != running) {
      return std::nullopt;
    }
    running = holds.size();
    holds.push_back(0);
  }
  return running + 1 == holds.size() ? std::optional(matched) : std::nullopt;
}

/// The library computes the bare result, and a kernel of ours runs the epilogue.
Attempt unfused(const Site& site, const LibraryCall& library, int index, bool on_demand) {
  const Operand& bare = site.binding.bare_out();
  const Place place = element_size(bare.dtype) == element_size(site.result.to.dtype)
                          ? site.result.to.place
                          : Place::scratch(site.binding.scratch(bare.byte_size()));
  return [attempt = library({.to = place}, index), epilogue = bind_epilogue(site, place, on_demand)](
             const Call& call) { return attempt(call) && (epilogue(call), true); };
}

/// An operand's strides over the result's batch axes.
Shape batch_strides(const Operand& operand, size_t rank) {
  Shape strides = broadcast_strides(operand.shape, rank);
  strides.resize(rank - 2);
  return strides;
}

Step bind_direct(const Site& site, const Product& product, bool on_demand) {
  const Shape& shape = site.binding.bare_out().shape;
  Shape left = batch_strides(site.in(0), shape.size());
  Shape right = batch_strides(site.in(1), shape.size());
  left.append(Shape{product.transpose_left ? 1 : product.depth, 0});
  right.append(Shape{0, product.transpose_right ? product.depth : 1});
  Source k = site.source("direct_product");
  k.type("T", product.dtype);
  k.pointer("left", product.dtype, product.left);
  k.pointer("right", product.dtype, product.right);
  k.walk("left_walk", {shape, left});
  k.walk("right_walk", {shape, right});
  k.number("depth", product.depth);
  k.number("left_step", product.transpose_left ? product.rows : 1);
  k.number("right_step", product.transpose_right ? 1 : product.columns);
  site.result.add_to(k, 1);
  return k.over(site.result.size(), on_demand);
}

/// Sets `stride` to the one distance between an operand's matrices. If they are broadcast so that there is
/// none, it returns the step that spells them out in scratch, and moves `place` there.
Step make_regular(const Site& site, size_t input, Place& place, int64_t& stride) {
  const Operand& operand = site.in(input);
  Shape shape = site.binding.bare_out().shape;
  shape.resize(shape.size() - 2);
  const Walk matrices(shape, batch_strides(operand, shape.size() + 2));
  stride = matrices.strides[0];
  if (matrices.sizes.size() == 1) return {};
  shape.append(Shape{operand.dim(-2), operand.dim(-1)});
  const auto bytes = checked_mul(element_count(shape), static_cast<int64_t>(element_size(operand.dtype)));
  place = Place::scratch(site.binding.scratch(static_cast<size_t>(bytes)));
  stride = operand.dim(-2) * operand.dim(-1);
  return bind_strided(site, site.input(input), 0, Walk::broadcasting(operand.shape, shape),
                      {.to = {place, operand.dtype, shape}});
}

Step bind_matmul(const Site& site) {
  const auto& op = site.binding.attrs<MatMul>();
  const Operand& out = site.binding.bare_out();
  Product product{.dtype = out.dtype,
                  .rows = out.dim(-2),
                  .columns = out.dim(-1),
                  .depth = site.in(0).dim(op.transpose_a ? -2 : -1),
                  .transpose_left = op.transpose_a,
                  .transpose_right = op.transpose_b,
                  .batch = out.size_between(0, out.rank() - 2)};
  const bool direct = !is_float(out.dtype) || product.depth == 0;
  Step last_resort = bind_direct(site, product, !direct);
  if (direct) return last_resort;

  Step spread = make_regular(site, 0, product.left, product.left_stride);
  spread = in_turn(std::move(spread), make_regular(site, 1, product.right, product.right_stride));
  if (product.right_stride == 0 && !product.transpose_left) product.rows *= std::exchange(product.batch, 1);
  const std::string detail =
      text("batch {} {}", product.batch > 1 ? tuning_size(product.batch) : 1, op.describe());
  return in_turn(std::move(spread), bind_best(site, product, detail, tile_candidates(site, product, nullptr),
                                              cublas_call(product), std::move(last_resort)));
}

}  // namespace

Step bind_best(const Site& site, const Product& product, const std::string& detail,
               std::vector<Candidate> tilings, const LibraryCall& library, Step last_resort) {
  site.binding.report(tilings.empty() ? "library" : "tuned", product.flops());
  // Only halves are tuned, so that float32 gives the same bits in every session. And only products with
  // weights, as the others may have a new depth on every run.
  const bool tuned = is_half(product.dtype) && site.is_constant(1);
  Product rounded = product;
  rounded.rows = tuning_size(product.rows);
  std::vector<Candidate> candidates = std::move(tilings);
  const std::optional<LibraryEpilogue> epilogue = match_epilogue(site.result, product);
  if (candidates.empty() || rounded.flops() >= kLeastLibraryFlops) {
    for (int index = 0; index < (tuned ? 3 : 1); ++index) {
      if (epilogue)
        candidates.push_back({text("library {}", index), [&, index] { return library(*epilogue, index); }});
      if (!site.result.chain.empty() && (!epilogue || index == 0)) {
        candidates.push_back({text("library {} unfused", index), [&, index, rare = epilogue && !tuned] {
                                return unfused(site, library, index, rare);
                              }});
      }
    }
  }
  const std::string problem = text("{} {}x{}x{} {} then {}", product.dtype, rounded.rows, product.columns,
                                   product.depth, detail, site.result.chain);
  return choose(site.engine, tuned ? problem : "", candidates, std::move(last_resort));
}

Operators product_operators() { return {{&MatMul::def, bind_matmul}}; }

}  // namespace sardonyx::cuda
