#include "onnx/families.h"

namespace sardonyx::onnx {

const std::vector<Family>& all_families() {
  static const std::vector<Family> families = {
      // Arithmetic

      // Movement and indexing
      shape_operators(),
      movement_operators(),

      // Matrices

      // Images

      // Control flow and containers

      // Classical models, text and quantization
  };
  return families;
}

}  // namespace sardonyx::onnx
