#include "inputs.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <random>

#include "base/scalar.h"
#include "files.h"
#include "npy.h"
#include "npz.h"
#include "sardonyx/value_file.h"

namespace sardonyx::cli {
namespace {

using Sizes = std::map<std::string, int64_t>;

/// Collects inputs by name.
class Loader {
 public:
  explicit Loader(const Session& session) : session_(session), inputs_(session.signature().inputs.size()) {}

  void load(const std::string& source) {
    if (source.ends_with(".npz")) {
      for (const auto& [name, bytes] : read_npz(source))
        add_array(name, bytes, text("'{}' in '{}'", name, source));
      return;
    }
    const auto [name, path] = split(source);
    if (path.ends_with(".pb")) {
      slot(name) = read_onnx_value(path, declaration(name)).value;
    } else {
      add_array(name, read_file(path), text("'{}'", path));
    }
  }

  std::vector<Value> take() { return std::move(inputs_); }

 private:
  std::pair<std::string, std::string> split(const std::string& source) const {
    if (const size_t at = source.find('='); at != std::string::npos)
      return {source.substr(0, at), source.substr(at + 1)};
    const std::vector<ValueInfo>& declared = session_.signature().inputs;
    require(declared.size() == 1, "the model has {} inputs, so say which one this is: --input NAME={}",
            declared.size(), source);
    return {declared[0].name, source};
  }

  const ValueInfo& declaration(const std::string& name) const {
    return session_.input(session_.input_index(name));
  }

  Value& slot(const std::string& name) {
    const size_t index = session_.input_index(name);
    if (index >= inputs_.size()) inputs_.resize(index + 1);
    require(inputs_[index].is_none(), "input '{}' is given twice", name);
    return inputs_[index];
  }

  void add_array(const std::string& name, std::string_view bytes, const std::string& origin) {
    Value& input = slot(name);
    try {
      input = parse_npy(bytes, declaration(name).dtype);
    } catch (const Error& error) {
      fail(ErrorCode::kInvalidFile, "{}: {}", origin, error.what());
    }
  }

  const Session& session_;
  std::vector<Value> inputs_;
};

/// Every axis name of the inputs, with the size that a given input shows, or else 1.
Sizes sizes_shown(const Signature& signature, const std::vector<Value>& inputs) {
  Sizes sizes;
  for (size_t index = 0; index < signature.inputs.size(); ++index) {
    const auto dims = signature.inputs[index].shape.value_or(std::vector<DeclaredDim>());
    const bool is_shown = inputs[index].is_tensor() && inputs[index].tensor().shape().size() == dims.size();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].name.empty()) continue;
      sizes.emplace(dims[axis].name, 1);
      if (is_shown) sizes[dims[axis].name] = inputs[index].tensor().shape()[axis];
    }
  }
  return sizes;
}

void apply_dimension(const std::string& argument, Sizes& sizes) {
  const size_t at = argument.rfind('=');
  const char* end = argument.data() + argument.size();
  int64_t size = -1;
  require(
      at != std::string::npos && std::from_chars(argument.data() + at + 1, end, size).ptr == end && size >= 0,
      "--dim takes NAME=SIZE, got '{}'", argument);
  const auto found = sizes.find(argument.substr(0, at));
  if (found == sizes.end()) {
    std::string names;
    for (const auto& [name, ignored] : sizes) names += text(" '{}'", name);
    fail(ErrorCode::kInvalidArgument, "no input has an axis named '{}'; the names are:{}",
         argument.substr(0, at), names.empty() ? " none" : names);
  }
  found->second = size;
}

/// Integers are ones, the likeliest value to be valid as a token, an index, a length and a mask alike.
Tensor generate(const ValueInfo& declared, const Sizes& sizes, std::mt19937& random) {
  const bool is_number =
      is_float(declared.dtype) || is_integer(declared.dtype) || declared.dtype == DType::kBool;
  require(declared.kind == Value::Kind::kTensor && declared.shape &&
              (is_number || declared.dtype == DType::kString),
          "cannot make up a value for input '{}', a {}{}; give one with --input", declared.name,
          declared.type, declared.shape ? "" : " of unknown shape");
  Shape shape;
  for (const DeclaredDim& dim : *declared.shape) {
    shape.push_back(dim.size.value_or(dim.name.empty() ? 1 : sizes.at(dim.name)));
  }
  Tensor tensor(declared.dtype, shape);
  std::uniform_real_distribution<double> uniform;
  for (int64_t i = 0; is_number && i < tensor.size(); ++i) {
    store_double(tensor.dtype(), tensor.data(), i, is_float(tensor.dtype()) ? uniform(random) : 1);
  }
  return tensor;
}

}  // namespace

std::vector<Value> load_inputs(const Session& session, const std::vector<std::string>& files) {
  Loader loader(session);
  for (const std::string& source : files) loader.load(source);
  return loader.take();
}

void generate_missing_inputs(const Signature& signature, const std::vector<std::string>& dimensions,
                             std::vector<Value>& inputs) {
  Sizes sizes = sizes_shown(signature, inputs);
  for (const std::string& argument : dimensions) apply_dimension(argument, sizes);
  std::mt19937 random;
  for (size_t index = 0; index < signature.inputs.size(); ++index) {
    const ValueInfo& declared = signature.inputs[index];
    if (inputs[index].is_none() && !declared.optional) inputs[index] = generate(declared, sizes, random);
  }
}

}  // namespace sardonyx::cli
