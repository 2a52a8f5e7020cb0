#include "java.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/check.h"

namespace sardonyx::java {
namespace {

Classes known;

Class find_class(JNIEnv* env, const char* name, const char* constructor = nullptr) {
  const Local local(env, env->FindClass(name));
  Class found{static_cast<jclass>(env->NewGlobalRef(local.get()))};
  if (constructor != nullptr) found.constructor = env->GetMethodID(found.type, "<init>", constructor);
  if (env->ExceptionCheck()) throw Pending();
  return found;
}

Local tensor_to_java(JNIEnv* env, const Tensor& tensor) {
  const auto text = [&](size_t index) { return make_bytes(env, tensor.string(static_cast<int64_t>(index))); };
  const Local data = tensor.dtype() == DType::kString
                         ? make_array(env, known.bytes, static_cast<size_t>(tensor.size()), text)
                         : make_bytes(env, {static_cast<const char*>(tensor.data()), tensor.byte_size()});
  return known.tensor.make(env, static_cast<jint>(tensor.dtype()), make_longs(env, tensor.shape()).get(),
                           data.get());
}

Tensor read_strings(JNIEnv* env, jobjectArray texts, Shape shape) {
  std::vector<std::string> strings(static_cast<size_t>(env->GetArrayLength(texts)));
  for (size_t i = 0; i < strings.size(); ++i) {
    const Local text(env, env->GetObjectArrayElement(texts, static_cast<jsize>(i)));
    strings[i] = read_bytes(env, text.get<jbyteArray>());
  }
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

}  // namespace

void find_classes(JNIEnv* env) {
  known.exception = find_class(env, "ai/sardonyx/OrtException", "([B[B)V");
  known.node_info = find_class(env, "ai/sardonyx/NodeInfo", "([BZII[J[[B)V");
  known.node_infos = find_class(env, "[Lai/sardonyx/NodeInfo;");
  known.value = find_class(env, "ai/sardonyx/OnnxValue");
  known.tensor = find_class(env, "ai/sardonyx/OnnxTensor", "(I[JLjava/lang/Object;)V");
  known.sequence = find_class(env, "ai/sardonyx/OnnxSequence", "([Lai/sardonyx/OnnxValue;)V");
  known.map = find_class(env, "ai/sardonyx/OnnxMap", "(Lai/sardonyx/OnnxTensor;Lai/sardonyx/OnnxTensor;)V");
  known.bytes = find_class(env, "[B");
  known.tensor_type = env->GetFieldID(known.tensor.type, "onnxType", "I");
  known.tensor_shape = env->GetFieldID(known.tensor.type, "shape", "[J");
  known.tensor_data = env->GetFieldID(known.tensor.type, "data", "Ljava/lang/Object;");
}

const Classes& classes() { return known; }

jsize java_length(size_t size) {
  require(size <= static_cast<size_t>(std::numeric_limits<jsize>::max()), "a Java array cannot hold {} items",
          size);
  return static_cast<jsize>(size);
}

Local make_bytes(JNIEnv* env, std::string_view bytes) {
  const jsize size = java_length(bytes.size());
  jbyteArray array = env->NewByteArray(size);
  if (array != nullptr) env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(bytes.data()));
  return {env, array};
}

Local make_texts(JNIEnv* env, std::span<const std::string> texts) {
  return make_array(env, known.bytes, texts.size(),
                    [&](size_t index) { return make_bytes(env, texts[index]); });
}

Local make_longs(JNIEnv* env, std::span<const int64_t> numbers) {
  const jsize size = java_length(numbers.size());
  jlongArray array = env->NewLongArray(size);
  if (array != nullptr) env->SetLongArrayRegion(array, 0, size, numbers.data());
  return {env, array};
}

std::string read_bytes(JNIEnv* env, jbyteArray bytes) {
  require(bytes != nullptr, "a name or text is null");
  const jsize size = env->GetArrayLength(bytes);
  std::string result(static_cast<size_t>(size), '\0');
  env->GetByteArrayRegion(bytes, 0, size, reinterpret_cast<jbyte*>(result.data()));
  return result;
}

Local to_java(JNIEnv* env, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor: return tensor_to_java(env, value.tensor());
    case Value::Kind::kMap:
      return known.map.make(env, tensor_to_java(env, value.map_keys()).get(),
                            tensor_to_java(env, value.map_values()).get());
    case Value::Kind::kSequence: {
      const auto item = [&](size_t index) { return to_java(env, value.items()[index]); };
      return known.sequence.make(env, make_array(env, known.value, value.items().size(), item).get());
    }
    default: return {env, nullptr};
  }
}

Tensor read_tensor(JNIEnv* env, jobject tensor) {
  const auto dtype = static_cast<DType>(env->GetIntField(tensor, known.tensor_type));
  const Local sizes(env, env->GetObjectField(tensor, known.tensor_shape));
  const jsize rank = env->GetArrayLength(sizes.get<jarray>());
  Shape shape(static_cast<size_t>(rank));
  env->GetLongArrayRegion(sizes.get<jlongArray>(), 0, rank, shape.data());

  const Local data(env, env->GetObjectField(tensor, known.tensor_data));
  if (dtype == DType::kString) return read_strings(env, data.get<jobjectArray>(), std::move(shape));
  if (env->IsInstanceOf(data.get(), known.bytes.type)) {
    Tensor copy(dtype, std::move(shape));
    env->GetByteArrayRegion(data.get<jbyteArray>(), 0, java_length(copy.byte_size()),
                            static_cast<jbyte*>(copy.data()));
    return copy;
  }
  void* address = env->GetDirectBufferAddress(data.get());
  if (reinterpret_cast<uintptr_t>(address) % element_size(dtype) == 0)
    return {dtype, std::move(shape), address};
  Tensor aligned(dtype, std::move(shape));
  std::copy_n(static_cast<const char*>(address), aligned.byte_size(), static_cast<char*>(aligned.data()));
  return aligned;
}

}  // namespace sardonyx::java
