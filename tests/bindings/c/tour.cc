// A client written against ONNX Runtime's official header. It prints what it sees, and must print the same on
// either library. It runs in a folder of the sample models.

#include <onnxruntime_cxx_api.h>

#include <future>
#include <iostream>

namespace {

template <class Items>
void show(const char* label, const Items& items) {
  std::cout << label << ":";
  for (const auto& item : items) std::cout << " " << item;
  std::cout << "\n";
}

template <class T>
void show_tensor(const char* label, const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  show(label, info.GetShape());
  show(label, std::vector<T>(value.GetTensorData<T>(), value.GetTensorData<T>() + info.GetElementCount()));
}

template <class Action>
void show_error(const char* label, Action action) {
  try {
    action();
    std::cout << label << ": no error\n";
  } catch (const Ort::Exception& error) {
    std::cout << label << ": error " << error.GetOrtErrorCode() << "\n";
  }
}

Ort::Session open(const char* path, const Ort::SessionOptions& options = {}) {
  static const Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "tour");
  return {env, path, options};
}

Ort::MemoryInfo host() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

Ort::Value floats(std::vector<float>& data, std::vector<int64_t> shape) {
  return Ort::Value::CreateTensor<float>(host(), data.data(), data.size(), shape.data(), shape.size());
}

Ort::Value strings(std::vector<const char*> texts) {
  const auto count = static_cast<int64_t>(texts.size());
  auto value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &count, 1,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

Ort::Value run(Ort::Session& session, const char* input, const Ort::Value& value, const char* output,
               const Ort::RunOptions& options = {}) {
  return std::move(session.Run(options, &input, &value, 1, &output, 1)[0]);
}

void describe() {
  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Session session = open("arithmetic.onnx");
  show("inputs", session.GetInputNames());
  show("outputs", session.GetOutputNames());
  const Ort::TypeInfo type = session.GetInputTypeInfo(0);
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  std::cout << "kind " << type.GetONNXType() << ", elements " << tensor.GetElementType() << "\n";
  show("sizes", tensor.GetShape());
  show("names", tensor.GetSymbolicDimensions());
  show_error("third input", [&] { session.GetInputTypeInfo(2); });

  const Ort::ModelMetadata metadata = session.GetModelMetadata();
  std::cout << metadata.GetGraphNameAllocated(allocator).get() << " " << metadata.GetVersion() << "\n";
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(allocator)) {
    std::cout << key.get() << "=" << metadata.LookupCustomMetadataMapAllocated(key.get(), allocator).get()
              << "\n";
  }
  std::cout << "absent key " << (metadata.LookupCustomMetadataMapAllocated("absent", allocator) == nullptr)
            << "\n";
  std::cout << "last provider " << Ort::GetAvailableProviders().back() << "\n";
}

void run_tensors() {
  Ort::Session session = open("scaled.onnx");
  std::vector<float> data = {1, 2, 3};
  Ort::Value result = run(session, "x", floats(data, {3}), "y");
  show_tensor<float>("scaled", result);
  std::cout << "at " << result.At<float>({2}) << " in " << result.GetTensorMemoryInfo().GetAllocatorName()
            << "\n";

  const char* input = "x";
  const char* output = "y";
  std::vector<float> room(3);
  Ort::Value target = floats(room, {3});
  session.Run({}, &input, &result, 1, &output, &target, 1);
  show("preallocated", room);

  std::promise<float> last;
  Ort::Value later(nullptr);
  const Ort::RunOptions options;
  const auto done = [](void* promise, OrtValue** outputs, size_t, OrtStatusPtr) {
    static_cast<std::promise<float>*>(promise)->set_value(
        Ort::ConstValue(outputs[0]).GetTensorData<float>()[2]);
  };
  session.RunAsync(options, &input, &result, 1, &output, &later, 1, done, &last);
  std::cout << "async " << last.get_future().get() << "\n";

  show_error("wrong name", [&] { run(session, "z", result, "y"); });
  show_error("wrong rank", [&] { run(session, "x", floats(data, {1, 3}), "y"); });
  show_error("wrong type", [&] { run(session, "x", strings({"a"}), "y"); });
  show_error("short buffer", [&] { floats(data, {4}); });
  show_error("outside", [&] { result.At<float>({3}); });
  show_error("absent file", [] { open("absent.onnx"); });
  Ort::RunOptions cancelled;
  cancelled.SetTerminate();
  show_error("cancelled", [&] { run(session, "x", result, "y", cancelled); });
}

void run_strings() {
  Ort::Session session = open("strings.onnx");
  Ort::Value input = strings({"one", "", "trois"});
  input.FillStringTensorElement("二", 1);
  const Ort::Value result = run(session, "x", input, "y");
  std::string joined(result.GetStringTensorDataLength(), '\0');
  std::vector<size_t> offsets(3);
  result.GetStringTensorContent(joined.data(), joined.size(), offsets.data(), offsets.size());
  std::cout << joined << " " << result.GetStringTensorElement(2) << "\n";
  show("offsets", offsets);
}

void run_containers() {
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Session classifier = open("classifier.onnx");
  const Ort::TypeInfo sequence_type = classifier.GetOutputTypeInfo(0);
  const Ort::TypeInfo map_type = sequence_type.GetSequenceTypeInfo().GetSequenceElementType();
  std::cout << "keys " << map_type.GetMapTypeInfo().GetMapKeyType() << ", values "
            << map_type.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType()
            << "\n";
  std::vector<float> scores = {1, 2, 3, 4};
  const Ort::Value rows = run(classifier, "scores", floats(scores, {2, 2}), "chances");
  const Ort::Value row = rows.GetValue(1, allocator);
  std::cout << rows.GetCount() << " rows; " << row.GetValue(0, allocator).GetStringTensorElement(1) << "\n";
  show_tensor<float>("chances", row.GetValue(1, allocator));

  Ort::Session vectorizer = open("vectorizer.onnx");
  std::vector<float> counts = {7};
  show_tensor<float>(
      "row", run(vectorizer, "counts", Ort::Value::CreateMap(strings({"dog"}), floats(counts, {1})), "row"));

  Ort::Session echo = open("sequence.onnx");
  std::vector<Ort::Value> items;
  items.push_back(floats(counts, {1}));
  items.push_back(floats(scores, {4}));
  show_tensor<float>("item", run(echo, "x", Ort::Value::CreateSequence(items), "y").GetValue(1, allocator));
}

void run_bound() {
  Ort::Session session = open("arithmetic.onnx");
  std::vector<float> a = {1, 2}, b = {3, 4}, sum(2);
  Ort::IoBinding binding(session);
  binding.BindInput("a", floats(a, {1, 2}));
  binding.BindInput("b", floats(b, {1, 2}));
  binding.BindOutput("product", host());
  binding.BindOutput("sum", floats(sum, {1, 2}));
  a[0] = 10;
  session.Run({}, binding);
  show("bound", binding.GetOutputNames());
  show("sum", sum);
  show_tensor<float>("product", binding.GetOutputValues()[0]);

  Ort::Allocator allocator(session, host());
  std::cout << "allocated " << allocator.GetAllocation(100).size() << "\n";
}

void use_options() {
  std::vector<float> scale = {5};
  const Ort::Value initializer = floats(scale, {1});
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_DISABLE_ALL).DisableMemPattern();
  options.AddConfigEntry("session.intra_op.allow_spinning", "0").AddInitializer("scale", initializer);
  options.EnableProfiling("profile");
  Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, "n", 1));
  std::cout << "entry " << options.GetConfigEntry("session.intra_op.allow_spinning") << "\n";
  Ort::Session session = open("scaled.onnx", options.Clone());
  show("overridden", session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape());
  show_tensor<float>("replaced", run(session, "x", initializer, "y"));
  const std::string profile = session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
  std::cout << profile.substr(0, 8) << profile.substr(profile.size() - 5) << "\n";
}

}  // namespace

int main() {
  std::cout << "Sardonyx: " << (Ort::GetBuildInfoString().find("Sardonyx") != std::string::npos) << "\n";
  describe();
  run_tensors();
  run_strings();
  run_containers();
  run_bound();
  use_options();
}
