// The field numbers here are those of onnx.proto.

#include "onnx/reader.h"

#include <array>

#include "base/check.h"
#include "onnx/import.h"
#include "onnx/operators.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace sardonyx::onnx {
namespace {

using Opsets = std::map<std::string, int64_t>;
using Kind = AttributeProto::Kind;

std::string domain_name(std::string_view stored) {
  return std::string(stored.empty() ? kOnnxDomain : stored);
}

int deeper(int depth) {
  if (depth >= kDeepestNesting) {
    fail(ErrorCode::kInvalidModel, "graphs or types are nested more than {} deep", kDeepestNesting);
  }
  return depth + 1;
}

DeclaredDim read_dim(std::string_view message) {
  DeclaredDim dim{.name = std::string(find_bytes(message, 2))};
  if (Message m(message); m.next(1, protozero::pbf_wire_type::varint)) dim.size = m.get_int64();
  if (dim.size < 0) dim.size.reset();  // some exporters write -1 for any size
  return dim;
}

ValueInfo read_tensor_type(std::string_view message, std::string_view spelling) {
  ValueInfo info{.dtype = to_dtype(find_int(message, 1))};
  info.type = text("{}({})", spelling, info.dtype);
  each_bytes(message, 2, [&](std::string_view shape) {
    info.shape.emplace();
    each_bytes(shape, 1, [&](std::string_view dim) { info.shape->push_back(read_dim(dim)); });
  });
  return info;
}

/// Its kind is none if the type is missing or opaque.
ValueInfo read_type(std::string_view message, int depth) {
  ValueInfo info{.kind = Value::Kind::kNone};
  for (Message m(message); m.next();) {
    switch (m.tag_and_type()) {
      case bytes_field(1): return read_tensor_type(m.get_span(), "tensor");
      case bytes_field(8): return read_tensor_type(m.get_span(), "sparse_tensor");
      case bytes_field(4):
        info = read_type(find_bytes(m.get_span(), 1), deeper(depth));
        return {.type = text("seq({})", info.type),
                .kind = Value::Kind::kSequence,
                .dtype = info.dtype,
                .key_dtype = info.key_dtype};
      case bytes_field(5): {
        const std::string_view map = m.get_span();
        const DType key = to_dtype(find_int(map, 1));
        info = read_type(find_bytes(map, 2), deeper(depth));
        return {.type = text("map({},{})", key, info.type),
                .kind = Value::Kind::kMap,
                .dtype = info.dtype,
                .key_dtype = key};
      }
      case bytes_field(9):
        info = read_type(find_bytes(m.get_span(), 1), deeper(depth));
        info.type = text("optional({})", info.type);
        info.optional = true;
        return info;
      default: m.skip();
    }
  }
  return info;
}

ValueInfo read_value_info(std::string_view message) {
  ValueInfo info = read_type(find_bytes(message, 2), 0);
  info.name = find_bytes(message, 1);
  return info;
}

/// Adds to `opsets` those in field `number`.
Opsets read_opsets(std::string_view message, uint32_t number, Opsets opsets = {}) {
  each_bytes(message, number,
             [&](std::string_view entry) { opsets[domain_name(find_bytes(entry, 1))] = find_int(entry, 2); });
  return opsets;
}

/// Reads the graphs of the model or of one function, whose opsets it knows.
class GraphReader {
 public:
  GraphReader(Storage& storage, bool with_tensors, Opsets opsets)
      : storage_(storage), with_tensors_(with_tensors), opsets_(std::move(opsets)) {}

  GraphProto read_graph(std::string_view message, int depth) {
    GraphProto graph;
    for (Message m(message); m.next();) {
      switch (m.tag_and_type()) {
        case bytes_field(1): graph.nodes.push_back(read_node(m.get_span(), depth)); break;
        case bytes_field(5): graph.initializers.push_back(read_dense(m.get_span())); break;
        case bytes_field(11): graph.inputs.push_back(read_value_info(m.get_span())); break;
        case bytes_field(12): graph.outputs.push_back(read_value_info(m.get_span())); break;
        case bytes_field(15): graph.initializers.push_back(read_sparse(m.get_span())); break;
        default: m.skip();
      }
    }
    return graph;
  }

  FunctionProto read_function(std::string_view message) {
    FunctionProto function;
    for (Message m(message); m.next();) {
      switch (m.tag_and_type()) {
        case bytes_field(4): function.body.inputs.push_back({.name = m.get_string()}); break;
        case bytes_field(5): function.body.outputs.push_back({.name = m.get_string()}); break;
        case bytes_field(7): function.body.nodes.push_back(read_node(m.get_span(), 0)); break;
        case bytes_field(11): function.defaults.push_back(read_attribute(m.get_span(), 0)); break;
        default: m.skip();
      }
    }
    return function;
  }

 private:
  Initializer read_dense(std::string_view message) {
    return with_tensors_ ? read_tensor(message, storage_) : Initializer{std::string(find_bytes(message, 8))};
  }

  Initializer read_sparse(std::string_view message) {
    return with_tensors_ ? read_sparse_tensor(message, storage_) : read_dense(find_bytes(message, 1));
  }

  NodeProto read_node(std::string_view message, int depth) {
    NodeProto node;
    for (Message m(message); m.next();) {
      switch (m.tag_and_type()) {
        case bytes_field(1): node.inputs.push_back(m.get_string()); break;
        case bytes_field(2): node.outputs.push_back(m.get_string()); break;
        case bytes_field(3): node.name = m.get_string(); break;
        case bytes_field(4): node.op_type = m.get_string(); break;
        case bytes_field(5): node.attributes.push_back(read_attribute(m.get_span(), depth)); break;
        case bytes_field(7): node.domain = m.get_string(); break;
        case bytes_field(8): node.overload = m.get_string(); break;
        default: m.skip();
      }
    }
    node.domain = domain_name(node.domain);
    const auto opset = opsets_.find(node.domain);
    node.opset = opset != opsets_.end() ? opset->second : newest_opset(node.domain).value_or(1);
    return node;
  }

  AttributeProto read_attribute(std::string_view message, int depth) {
    AttributeProto attribute{.name = std::string(find_bytes(message, 1))};
    // The declared kind counts only where no value is stored, as for an empty list: old files declare none.
    const auto holds = [&](Kind kind) -> AttributeProto& {
      attribute.kind = kind;
      return attribute;
    };
    const auto list = [&](Kind kind) {
      holds(kind).data = read_bytes(message, storage_);
      return std::move(attribute);
    };
    int64_t declared = 0;
    for (Message m(message); m.next();) {
      switch (m.tag_and_type()) {
        case float_field(2): holds(Kind::kFloat).number = m.get_float(); break;
        case int_field(3): holds(Kind::kInt).integer = m.get_int64(); break;
        case bytes_field(4): holds(Kind::kString).string = m.get_string(); break;
        case bytes_field(5): holds(Kind::kTensor).data = read_dense(m.get_span()).value; break;
        case bytes_field(22): holds(Kind::kTensor).data = read_sparse(m.get_span()).value; break;
        case bytes_field(6):
          holds(Kind::kGraph).graph = std::make_shared<GraphProto>(read_graph(m.get_span(), deeper(depth)));
          break;
        case bytes_field(14):
          holds(Kind::kType).type = std::make_shared<const ValueInfo>(read_type(m.get_span(), 0));
          break;
        case float_field(7):
        case bytes_field(7): return list(Kind::kFloats);
        case int_field(8):
        case bytes_field(8): return list(Kind::kInts);
        case bytes_field(9): return list(Kind::kStrings);
        case int_field(20): declared = m.get_int64(); break;
        case bytes_field(21): attribute.reference = m.get_string(); break;
        default: m.skip();
      }
    }
    // Writers that follow proto3 leave out zeros; others store a zero in every scalar field.
    for (const Kind kind :
         {Kind::kFloat, Kind::kInt, Kind::kString, Kind::kFloats, Kind::kInts, Kind::kStrings}) {
      if (declared == static_cast<int64_t>(kind) && attribute.data == nullptr) attribute.kind = kind;
    }
    return attribute;
  }

  Storage& storage_;
  bool with_tensors_;
  Opsets opsets_;
};

Metadata read_metadata(std::string_view model, std::string_view graph) {
  Metadata metadata{.producer_name = std::string(find_bytes(model, 2)),
                    .graph_name = std::string(find_bytes(graph, 2)),
                    .graph_description = std::string(find_bytes(graph, 10)),
                    .domain = std::string(find_bytes(model, 4)),
                    .description = std::string(find_bytes(model, 6)),
                    .version = find_int(model, 5)};
  each_bytes(model, 14, [&](std::string_view entry) {
    metadata.custom[std::string(find_bytes(entry, 1))] = find_bytes(entry, 2);
  });
  return metadata;
}

/// Says what the file is instead, where its first bytes tell.
[[noreturn]] void refuse(const Storage& storage, std::string_view otherwise) {
  struct Format {
    size_t offset;
    std::string_view magic;
    std::string_view name;
  };
  static constexpr std::array<Format, 11> kFormats = {{
      {0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
      {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint; export that with torch.onnx.export"},
      {0, "\x80", "a Python pickle, such as a PyTorch checkpoint; export that with torch.onnx.export"},
      {0, "\x1f\x8b", "compressed with gzip"},
      {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
      {0, "\x93NUMPY", "a NumPy array"},
      {0, "GGUF", "a GGUF file"},
      {0, "<", "text, such as a web page saved by a failed download"},
      {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
      {4, "TFL3", "a TensorFlow Lite model"},
      {8, "{\"", "a safetensors file, which holds weights but no graph"},
  }};
  const std::string_view bytes = storage.bytes();
  std::string reason(bytes.empty() ? "it is empty" : otherwise);
  for (const auto& [offset, magic, name] : kFormats) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) reason = text("it is {}", name);
  }
  fail(ErrorCode::kInvalidFile, "{} is not a valid ONNX model: {}", storage.name(), reason);
}

Model parse_model(Storage& storage, bool with_tensors) {
  const std::string_view bytes = storage.bytes();
  Opsets opsets = read_opsets(bytes, 8);
  const std::string_view graph = find_bytes(bytes, 7);
  if (graph.empty()) refuse(storage, "it holds no graph");
  Model model{.ir_version = find_int(bytes, 1), .metadata = read_metadata(bytes, graph)};
  if (opsets.empty()) {
    if (model.ir_version < 1 || model.ir_version > 2)
      refuse(storage, "it names no opset, so it may be truncated");
    opsets[std::string(kOnnxDomain)] = 1;
  }
  model.graph = GraphReader(storage, with_tensors, opsets).read_graph(graph, 0);
  each_bytes(bytes, 25, [&](std::string_view function) {
    const Model::FunctionId id(domain_name(find_bytes(function, 10)), find_bytes(function, 1),
                               find_bytes(function, 13));
    model.functions[id] =
        GraphReader(storage, with_tensors, read_opsets(function, 9, opsets)).read_function(function);
  });
  return model;
}

/// Calls `read` on each field of a list attribute that has this number. A list is not kept once read.
template <class Read>
void decode_list(const AttributeProto& list, uint32_t number, const Read& read) {
  if (list.data == nullptr) return;
  const Tensor bytes(DType::kUInt8, list.data->shape());
  list.data->read(0, bytes.size(), bytes.data());
  try {
    for (Message m({static_cast<const char*>(bytes.data()), bytes.byte_size()}); m.next(number);) {
      if (!read(m)) m.skip();
    }
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidFile, "its attribute '{}' is damaged", list.name);
  }
}

}  // namespace

Model read_model(Storage& storage, bool with_tensors) {
  try {
    Model model = parse_model(storage, with_tensors);
    storage.unmap();
    return model;
  } catch (const protozero::end_of_buffer_exception&) {
    refuse(storage, "protobuf parsing failed, as it is truncated or of another format");
  } catch (const protozero::exception&) {
    refuse(storage, "protobuf parsing failed, as it is damaged or of another format");
  }
}

Shape decode_ints(const AttributeProto& list) {
  Shape items;
  decode_list(list, 8, [&](Message& m) {
    if (m.tag_and_type() != int_field(8) && m.tag_and_type() != bytes_field(8)) return false;
    m.each_int([&](int64_t item) { items.push_back(item); });
    // A forest has millions of small integers, each with a tag of its own.
    const char* next = m.data().data();
    const char* end = next + m.length();
    while (next != end && *next == static_cast<char>(int_field(8))) {
      ++next;
      items.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
    m = Message({next, end});
    return true;
  });
  return items;
}

std::vector<float> decode_floats(const AttributeProto& list) {
  std::vector<float> items;
  if (list.data != nullptr) items.reserve(list.data->byte_size() / sizeof(float));
  decode_list(list, 7, [&](Message& m) {
    if (m.tag_and_type() != float_field(7) && m.tag_and_type() != bytes_field(7)) return false;
    m.each_float([&](float item) { items.push_back(item); });
    return true;
  });
  return items;
}

void decode_strings(const AttributeProto& list, FunctionRef<void(std::string_view)> add) {
  decode_list(list, 9, [&](Message& m) {
    if (m.tag_and_type() != bytes_field(9)) return false;
    add(m.get_span());
    return true;
  });
}

}  // namespace sardonyx::onnx
