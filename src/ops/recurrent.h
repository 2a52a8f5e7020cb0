#pragma once

#include <limits>
#include <vector>

#include "ops/activation.h"

namespace sardonyx {

/// The part of an RNN, GRU or LSTM layer that has to go step by step. The products of the input do not depend
/// on the state, so they are one MatMul before it. Gates are in ONNX's order: z, r, h for a GRU, and i, o, f,
/// c for an LSTM.
///
/// The outputs are every step's hidden state, [steps, batch, directions, size], the last hidden state and,
/// for an LSTM, the last cell state. A sequence gives zeros past its length, and for its last states if it is
/// empty.
struct Recurrent {
  enum class Cell : uint8_t { kSimple, kGru, kLstm };
  enum Input : uint8_t {
    kProjected,  ///< [steps, batch, directions * gates * size]: the input's products, plus the biases.
    kWeights,    ///< [directions, gates * size, size]
    // The rest may be absent.
    kLengths,    ///< int32 [batch]
    kHidden,     ///< [directions, batch, size]
    kCell,       ///< The same, for an LSTM.
    kPeepholes,  ///< [directions, 3 * size], for an LSTM: i, o, f.
    kResetBias,  ///< [directions, size], for a GRU that `resets_product`: what is added to that product.
  };
  struct Direction {
    bool backward = false;
    std::array<Activation, 3> activations;  ///< ONNX's f, g and h, as far as the cell has them.

    bool operator==(const Direction&) const = default;
  };

  static const OpDef def;
  Cell cell = Cell::kSimple;
  std::vector<Direction> directions;
  double clip = std::numeric_limits<double>::infinity();  ///< The bound on each gate before its activation.
  bool couples_gates = false;   ///< An LSTM's forget gate is one minus its input gate.
  bool resets_product = false;  ///< A GRU's reset gate scales the product of the state, not the state.

  int64_t gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  std::string describe() const { return cell == Cell::kLstm ? "LSTM" : cell == Cell::kGru ? "GRU" : "RNN"; }
  bool operator==(const Recurrent&) const = default;
};

/// The elementwise part of one direction's cell. Gates come as sums, before their activations.
class CellMath {
 public:
  CellMath(const Recurrent& attrs, size_t direction)
      : attrs_(attrs), direction_(attrs.directions.at(direction)) {}

  /// A gate under ONNX's f, which is all of a simple cell.
  Val gate(Val sum) const { return activated(0, sum); }
  Val gru_hidden(Val update, Val candidate, Val hidden) const;
  Val lstm_cell(Val input, Val forget, Val candidate, Val cell) const;
  Val lstm_hidden(Val output, Val cell) const;

 private:
  Val activated(size_t function, Val sum) const;

  const Recurrent& attrs_;
  const Recurrent::Direction& direction_;
};

}  // namespace sardonyx
