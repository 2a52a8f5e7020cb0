#pragma once

// JNI, with C++'s ways: references free themselves, and failures throw.

#include <jni.h>

#include <string>
#include <string_view>
#include <utility>

#include "sardonyx/value.h"

namespace sardonyx::java {

/// Thrown when a Java exception is pending, to get back to Java.
struct Pending {};

/// A local reference. Making one throws if the call that gave it did.
class Local {
 public:
  Local(JNIEnv* env, jobject object) : env_(env), object_(object) {
    if (object == nullptr && env->ExceptionCheck()) throw Pending();
  }
  Local(const Local&) = delete;
  Local& operator=(const Local&) = delete;
  ~Local() {
    if (object_ != nullptr) env_->DeleteLocalRef(object_);
  }

  template <class T = jobject>
  T get() const {
    return static_cast<T>(object_);
  }
  /// For returning it to Java.
  jobject release() && { return std::exchange(object_, nullptr); }

 private:
  JNIEnv* env_;
  jobject object_;
};

/// A class, and the constructor that native code uses.
struct Class {
  jclass type = nullptr;
  jmethodID constructor = nullptr;

  template <class... Arguments>
  Local make(JNIEnv* env, Arguments... arguments) const {
    return {env, env->NewObject(type, constructor, arguments...)};
  }
};

struct Classes {
  Class exception, node_info, node_infos, value, tensor, sequence, map, bytes;
  jfieldID tensor_type = nullptr, tensor_shape = nullptr, tensor_data = nullptr;
};
/// Call it once, when the library loads.
void find_classes(JNIEnv* env);
const Classes& classes();

/// Throws if a Java array cannot be that long.
jsize java_length(size_t size);

/// An array whose items are the Locals that `make_item(index)` gives.
template <class MakeItem>
Local make_array(JNIEnv* env, const Class& item_class, size_t size, const MakeItem& make_item) {
  Local array(env, env->NewObjectArray(java_length(size), item_class.type, nullptr));
  for (size_t i = 0; i < size; ++i) {
    env->SetObjectArrayElement(array.get<jobjectArray>(), static_cast<jsize>(i), make_item(i).get());
  }
  return {env, std::move(array).release()};
}

Local make_bytes(JNIEnv* env, std::string_view bytes);
Local make_texts(JNIEnv* env, std::span<const std::string> texts);
Local make_longs(JNIEnv* env, std::span<const int64_t> numbers);
std::string read_bytes(JNIEnv* env, jbyteArray bytes);

/// An OnnxValue that holds a copy, or null for none.
Local to_java(JNIEnv* env, const Value& value);
/// Borrows an OnnxTensor's direct buffer, or copies its array.
Tensor read_tensor(JNIEnv* env, jobject tensor);

}  // namespace sardonyx::java
