#pragma once

// Runs a Chain on a two-dimensional tile. Each instruction is resolved once to a vector loop; a run cuts the
// tile into blocks that fit L1 and passes each through those loops, with the values between them on the
// stack. For a bias and a Relu in place on a GEMM's tile `c`:
//
//   const ChainRunner runner(chain, dtypes);                       // once
//   const TileOperand inputs[] = {{c, c_stride}, {bias + column}};  // stride 0: all rows share the bias
//   runner.run(rows, columns, inputs, c, c_stride);
//
// A call costs some 10 ns for each instruction beyond the arithmetic, so tiles of a thousand elements and
// more run at full speed. Columns past the last whole vector are gathered from all rows and run together.

#include <span>
#include <vector>

#include "cpu/kernels/loop.h"
#include "sardonyx/small_vector.h"

namespace sardonyx::cpu {

class ChainRunner {
 public:
  ChainRunner() = default;
  /// The chain is not empty, and `inputs` has the dtype of each of its inputs.
  ChainRunner(const Chain& chain, std::span<const DType> inputs);

  /// `out_stride` counts elements. The result may lie exactly over any input of its own element size that is
  /// not broadcast. It allocates nothing, and threads may call it at once.
  void run(int64_t rows, int64_t columns, const TileOperand* inputs, void* out, int64_t out_stride) const;

  size_t input_count() const { return input_sizes_.size(); }
  /// In bytes, for one element.
  int input_size(size_t input) const { return input_sizes_[input]; }
  int result_size() const { return result_size_; }
  /// The time for one element, in units of a float32 addition.
  int cost() const { return cost_; }

 private:
  /// Places below `input_count()` are inputs, and the rest are slots on the stack.
  struct Stage {
    Loop loop;
    LoopParameters parameters;
    int arity = 1;
    std::array<int, 3> operands{};
    int result = 0;
  };
  struct Tile;

  void add_stages(const Chain& chain, std::vector<DType>& registers);
  void assign_slots(std::span<const DType> registers);
  void run_block(const Tile& block, std::byte* slots) const;
  void run_whole_vectors(const Tile& tile, std::byte* slots) const;
  void run_gathered(const Tile& tile, int64_t first_column, std::byte* slots) const;

  std::vector<Stage> stages_;
  SmallVector<uint8_t, 16> input_sizes_;
  int result_size_ = 0;
  int cost_ = 0;
  int width_ = 1;  // a multiple of every loop's
  int slot_count_ = 0;
  int64_t slot_bytes_ = 0;
  int64_t block_size_ = 0;  // in elements
};

}  // namespace sardonyx::cpu
