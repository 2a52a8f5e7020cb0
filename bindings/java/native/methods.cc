// The native methods of ai.sardonyx.Native, which documents them.

#include <array>

#include "java.h"
#include "sardonyx/session.h"

namespace sardonyx::java {
namespace {

template <class T>
T& at(jlong address) {
  return *reinterpret_cast<T*>(address);
}

template <class T>
void destroy(JNIEnv* /*env*/, jlong address) {
  delete &at<T>(address);
}

jobject get_version(JNIEnv* env) { return make_bytes(env, version()).release(); }
jobject get_providers(JNIEnv* env) { return make_texts(env, available_providers()).release(); }

jlong new_options(JNIEnv* env, jint threads, jboolean optimize, jbyteArray profile_prefix,
                  jbyteArray saved_path) {
  SessionOptions options{.threads = threads, .optimize = optimize != JNI_FALSE};
  if (profile_prefix != nullptr) options.profile_prefix = read_bytes(env, profile_prefix);
  if (saved_path != nullptr) options.saved_model_path = read_bytes(env, saved_path);
  return reinterpret_cast<jlong>(new SessionOptions(std::move(options)));
}

void configure(JNIEnv* env, jlong options, jbyteArray key, jbyteArray value) {
  at<SessionOptions>(options).configure(read_bytes(env, key), read_bytes(env, value));
}

void override_dimension(JNIEnv* env, jlong options, jbyteArray name, jlong size) {
  at<SessionOptions>(options).dimension_overrides[read_bytes(env, name)] = size;
}

void add_initializer(JNIEnv* env, jlong options, jbyteArray name, jobject tensor) {
  at<SessionOptions>(options).initializers[read_bytes(env, name)] = read_tensor(env, tensor).clone();
}

void add_provider(JNIEnv* env, jlong options, jbyteArray name, jint device) {
  at<SessionOptions>(options).providers.push_back(
      {read_bytes(env, name), {{"device_id", std::to_string(device)}}});
}

jlong open(JNIEnv* env, jbyteArray path_or_model, jboolean is_path, jlong options) {
  const std::string bytes = read_bytes(env, path_or_model);
  const auto& chosen = at<SessionOptions>(options);
  return reinterpret_cast<jlong>(
      new Session(is_path ? Session(bytes, chosen) : Session::from_bytes(bytes, chosen)));
}

Local make_node_info(JNIEnv* env, const ValueInfo& value) {
  Shape sizes;
  std::vector<std::string> names;
  for (const DeclaredDim& dim : value.shape.value_or(std::vector<DeclaredDim>())) {
    sizes.push_back(dim.size.value_or(-1));
    names.push_back(dim.name);
  }
  return classes().node_info.make(env, make_bytes(env, value.name).get(),
                                  value.kind == Value::Kind::kSequence, static_cast<jint>(value.key_dtype),
                                  static_cast<jint>(value.dtype), make_longs(env, sizes).get(),
                                  make_texts(env, names).get());
}

jobject get_signature(JNIEnv* env, jlong session) {
  const Signature& signature = at<Session>(session).signature();
  const std::array lists = {&signature.inputs, &signature.overridable_initializers, &signature.outputs};
  const auto make_list = [&](size_t which) {
    const std::vector<ValueInfo>& values = *lists.at(which);
    return make_array(env, classes().node_info, values.size(),
                      [&](size_t i) { return make_node_info(env, values[i]); });
  };
  return make_array(env, classes().node_infos, lists.size(), make_list).release();
}

jobject get_metadata(JNIEnv* env, jlong session) {
  const Metadata& metadata = at<Session>(session).signature().metadata;
  std::vector<std::string> texts = {metadata.producer_name,     metadata.graph_name,
                                    metadata.graph_description, metadata.domain,
                                    metadata.description,       std::to_string(metadata.version)};
  for (const auto& [key, value] : metadata.custom) texts.insert(texts.end(), {key, value});
  return make_texts(env, texts).release();
}

std::atomic<bool>* flag_in(JNIEnv* env, jobject buffer) {
  static_assert(sizeof(std::atomic<bool>) == 1);
  return buffer != nullptr ? static_cast<std::atomic<bool>*>(env->GetDirectBufferAddress(buffer)) : nullptr;
}

void set_flag(JNIEnv* env, jobject buffer, jboolean value) { *flag_in(env, buffer) = value != JNI_FALSE; }

jobject run(JNIEnv* env, jlong address, jobjectArray tensors, jintArray wanted, jobject cancel) {
  const auto& session = at<Session>(address);
  std::vector<Value> inputs(static_cast<size_t>(env->GetArrayLength(tensors)));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Local tensor(env, env->GetObjectArrayElement(tensors, static_cast<jsize>(i)));
    if (tensor.get() != nullptr) inputs[i] = read_tensor(env, tensor.get());
  }
  std::vector<Value> outputs(session.signature().outputs.size());
  session.run(inputs, outputs, {.cancel = flag_in(env, cancel)});

  const jsize count = env->GetArrayLength(wanted);
  SmallVector<jint> indices(static_cast<size_t>(count));
  env->GetIntArrayRegion(wanted, 0, count, indices.data());
  const auto output = [&](size_t i) { return to_java(env, outputs.at(static_cast<size_t>(indices[i]))); };
  return make_array(env, classes().value, indices.size(), output).release();
}

jobject end_profiling(JNIEnv* env, jlong session) {
  return make_bytes(env, at<Session>(session).end_profiling()).release();
}

/// As in OrtException.OrtErrorCode.
const char* code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return "ORT_INVALID_ARGUMENT";
    case ErrorCode::kNoSuchFile: return "ORT_NO_SUCHFILE";
    case ErrorCode::kInvalidFile: return "ORT_INVALID_PROTOBUF";
    case ErrorCode::kInvalidModel: return "ORT_INVALID_GRAPH";
    case ErrorCode::kNotImplemented: return "ORT_NOT_IMPLEMENTED";
    case ErrorCode::kOutOfMemory: return "ORT_RUNTIME_EXCEPTION";
    case ErrorCode::kDevice: return "ORT_EP_FAIL";
    case ErrorCode::kInternal: return "ORT_ENGINE_ERROR";
    default: return "ORT_FAIL";
  }
}

void throw_in_java(JNIEnv* env, const std::exception& exception) noexcept {
  const auto* error = dynamic_cast<const Error*>(&exception);
  try {
    const Local code = make_bytes(env, code_name(error != nullptr ? error->code() : ErrorCode::kInternal));
    const Local message = make_bytes(env, exception.what());
    env->Throw(classes().exception.make(env, code.get(), message.get()).get<jthrowable>());
  } catch (const Pending&) {
    // Java is out of memory, and throws that instead.
  }
}

template <auto kFunction, class Result, class... Parameters>
Result guarded(JNIEnv* env, jclass /*native*/, Parameters... arguments) noexcept {
  try {
    return kFunction(env, arguments...);
  } catch (const Pending&) {
    // Java throws it when this returns.
  } catch (const std::exception& exception) {
    throw_in_java(env, exception);
  }
  return Result();
}

template <auto kFunction, class Result, class... Parameters>
void* guard(Result (*)(JNIEnv*, Parameters...)) {
  return reinterpret_cast<void*>(&guarded<kFunction, Result, Parameters...>);
}

template <auto kFunction>
JNINativeMethod method(const char* name, const char* signature) {
  return {const_cast<char*>(name), const_cast<char*>(signature), guard<kFunction>(kFunction)};
}

jint register_methods(JNIEnv* env) {
  find_classes(env);
  const std::array methods = {
      method<get_version>("version", "()[B"),
      method<get_providers>("availableProviders", "()[[B"),
      method<new_options>("newOptions", "(IZ[B[B)J"),
      method<configure>("configure", "(J[B[B)V"),
      method<override_dimension>("overrideDimension", "(J[BJ)V"),
      method<add_initializer>("addInitializer", "(J[BLai/sardonyx/OnnxTensor;)V"),
      method<add_provider>("addProvider", "(J[BI)V"),
      method<destroy<SessionOptions>>("freeOptions", "(J)V"),
      method<open>("open", "([BZJ)J"),
      method<destroy<Session>>("close", "(J)V"),
      method<get_signature>("signature", "(J)[[Lai/sardonyx/NodeInfo;"),
      method<get_metadata>("metadata", "(J)[[B"),
      method<run>("run", "(J[Lai/sardonyx/OnnxTensor;[ILjava/nio/ByteBuffer;)[Lai/sardonyx/OnnxValue;"),
      method<set_flag>("setFlag", "(Ljava/nio/ByteBuffer;Z)V"),
      method<end_profiling>("endProfiling", "(J)[B"),
  };
  const Local native(env, env->FindClass("ai/sardonyx/Native"));
  return env->RegisterNatives(native.get<jclass>(), methods.data(), static_cast<jint>(methods.size()));
}

}  // namespace
}  // namespace sardonyx::java

extern "C" JNIEXPORT jint JNI_OnLoad(JavaVM* machine, void* /*reserved*/) {
  void* env = nullptr;
  if (machine->GetEnv(&env, JNI_VERSION_10) != JNI_OK) return JNI_ERR;
  try {
    return sardonyx::java::register_methods(static_cast<JNIEnv*>(env)) == JNI_OK ? JNI_VERSION_10 : JNI_ERR;
  } catch (const sardonyx::java::Pending&) {
    return JNI_ERR;
  }
}
