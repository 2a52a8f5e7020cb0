#include "onnx/writer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <protozero/pbf_writer.hpp>

#include "base/check.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace sardonyx::onnx {
namespace {

enum class Kind : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor };

struct Child {
  Kind parent;
  uint32_t field;
  Kind kind;
};

/// The fields through which a tensor can be reached.
constexpr auto kChildren = std::to_array<Child>({
    {Kind::kModel, 7, Kind::kGraph},
    {Kind::kModel, 25, Kind::kFunction},
    {Kind::kFunction, 7, Kind::kNode},
    {Kind::kFunction, 11, Kind::kAttribute},
    {Kind::kGraph, 1, Kind::kNode},
    {Kind::kGraph, 5, Kind::kTensor},
    {Kind::kGraph, 15, Kind::kSparseTensor},
    {Kind::kNode, 5, Kind::kAttribute},
    {Kind::kAttribute, 5, Kind::kTensor},
    {Kind::kAttribute, 6, Kind::kGraph},
    {Kind::kAttribute, 22, Kind::kSparseTensor},
    {Kind::kSparseTensor, 1, Kind::kTensor},
    {Kind::kSparseTensor, 2, Kind::kTensor},
});

// GraphProto's fields.
constexpr uint32_t kNode = 1;
constexpr uint32_t kInitializer = 5;

// NodeProto's fields.
constexpr uint32_t kInput = 1;
constexpr uint32_t kOutput = 2;
constexpr uint32_t kOpType = 4;
constexpr uint32_t kAttribute = 5;

// TensorProto's fields.
constexpr uint32_t kDims = 1;
constexpr uint32_t kDataType = 2;
constexpr uint32_t kStringData = 6;
constexpr uint32_t kName = 8;
constexpr uint32_t kRawData = 9;
constexpr uint32_t kDataLocation = 14;

void expect_fit(size_t bytes) {
  if (bytes > static_cast<size_t>(std::numeric_limits<int32_t>::max())) {
    fail(ErrorCode::kNotImplemented, "the model is too large to be written as one file, which holds 2 GiB");
  }
}

/// Elements narrower than a byte are packed from the lowest bit up.
std::string pack_bits(const Tensor& tensor) {
  const auto bits = static_cast<size_t>(bit_width(tensor.dtype()));
  const std::span elements(static_cast<const uint8_t*>(tensor.data()), tensor.byte_size());
  std::string packed((elements.size() * bits + 7) / 8, '\0');
  for (size_t bit = 0; bit < elements.size() * bits; ++bit) {
    const int is_set = (elements[bit / bits] >> (bit % bits)) & 1;
    packed[bit / 8] = static_cast<char>(packed[bit / 8] | (is_set << (bit % 8)));
  }
  return packed;
}

std::string write_tensor(std::string_view name, const Tensor& tensor) {
  expect_fit(tensor.byte_size());
  std::string message;
  protozero::pbf_writer writer(message);
  for (const int64_t size : tensor.shape()) writer.add_int64(kDims, size);
  writer.add_int32(kDataType, static_cast<int32_t>(tensor.dtype()));
  writer.add_string(kName, name.data(), name.size());
  if (tensor.dtype() == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) writer.add_bytes(kStringData, std::string(tensor.string(i)));
  } else if (bit_width(tensor.dtype()) < 8) {
    writer.add_bytes(kRawData, pack_bits(tensor));
  } else {
    writer.add_bytes(kRawData, static_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  return message;
}

class Rewriter {
 public:
  Rewriter(Storage& storage, const std::map<std::string, Tensor>& replacements, Mode mode)
      : storage_(storage), replacements_(replacements), mode_(mode) {}

  /// `depth` counts the messages around this one.
  std::string rewrite(std::string_view message, Kind kind, int depth) {
    constexpr int kMessagesPerGraph = 3;
    require(depth <= kMessagesPerGraph * (kDeepestNesting + 2), "the model's graphs nest too deeply");
    if (kind == Kind::kTensor) return rewrite_tensor(message, depth);
    std::string result;
    for (Message m(message); m.length() > 0;) {
      const char* start = m.data().data();
      m.next();
      const auto child = std::ranges::find_if(kChildren, [&](const Child& candidate) {
        return candidate.parent == kind && bytes_field(candidate.field) == m.tag_and_type();
      });
      if (child == kChildren.end()) {
        m.skip();
        result.append(start, m.data().data());
      } else if (child->kind == Kind::kNode && depth == 1 && kind == Kind::kGraph &&
                 mode_ == Mode::kInference) {
        add_for_inference(m.get_span(), result);
      } else {
        protozero::pbf_writer(result).add_message(child->field,
                                                  rewrite(m.get_span(), child->kind, depth + 1));
      }
      expect_fit(result.size());
    }
    return result;
  }

 private:
  void add_for_inference(std::string_view node, std::string& graph) {
    const std::string_view op_type = find_bytes(node, kOpType);
    const auto untied = replacements_.find(std::string(find_bytes(node, kOutput)));
    if (op_type == "Identity" && untied != replacements_.end()) {
      return protozero::pbf_writer(graph).add_message(kInitializer,
                                                      write_tensor(untied->first, untied->second));
    }
    std::string edited;
    std::array<int, kOutput + 1> seen{};
    for (Message m(node); m.length() > 0;) {
      const char* start = m.data().data();
      m.next();
      const uint32_t field = m.tag_and_type();
      const int place = m.tag() <= kOutput ? seen.at(m.tag())++ : 0;
      const bool is_mode =
          field == bytes_field(kAttribute) && find_bytes(Message(m).get_span(), 1) == "training_mode";
      m.skip();
      if (op_type == "Dropout" && field == bytes_field(kInput) && place >= 2) continue;
      if (op_type == "BatchNormalization" && (is_mode || (field == bytes_field(kOutput) && place > 0)))
        continue;
      edited.append(start, m.data().data());
    }
    protozero::pbf_writer(graph).add_message(kNode, rewrite(edited, Kind::kNode, 2));
  }

  std::string rewrite_tensor(std::string_view message, int depth) {
    constexpr int kMainInitializerDepth = 2;
    const std::string_view name = find_bytes(message, kName);
    const auto replacement = replacements_.find(std::string(name));
    if (depth == kMainInitializerDepth && replacement != replacements_.end()) {
      return write_tensor(name, replacement->second);
    }
    const bool is_external = find_int(message, kDataLocation) == 1;
    return is_external ? write_tensor(name, read_tensor(message, storage_).value->tensor())
                       : std::string(message);
  }

  Storage& storage_;
  const std::map<std::string, Tensor>& replacements_;
  Mode mode_;
};

}  // namespace

std::string rewrite_model(Storage& storage, const std::map<std::string, Tensor>& replacements, Mode mode) {
  try {
    return Rewriter(storage, replacements, mode).rewrite(storage.bytes(), Kind::kModel, 0);
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidFile, "{} is damaged or not an ONNX model", storage.name());
  }
}

}  // namespace sardonyx::onnx
