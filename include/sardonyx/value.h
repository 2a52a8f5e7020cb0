#pragma once

#include <utility>
#include <vector>

#include "sardonyx/tensor.h"

namespace sardonyx {

/// What a model takes and gives. An optional is its content, or none. Copies share their contents.
class Value {
 public:
  enum class Kind : uint8_t { kNone, kTensor, kSequence, kMap };

  Value() = default;
  Value(Tensor tensor) : kind_(Kind::kTensor), tensor_(std::move(tensor)) {}
  static Value sequence(std::vector<Value> items);
  /// Both tensors have one axis, of the same length.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_tensor() const { return kind_ == Kind::kTensor; }

  // Each accessor throws if the value is of another kind.
  const Tensor& tensor() const {
    if (kind_ != Kind::kTensor) refuse(Kind::kTensor);
    return tensor_;
  }
  const std::vector<Value>& items() const;
  /// The items to change in place. They are first copied if another value shares the list.
  std::vector<Value>& own_items();
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

  /// Copies each host tensor whose memory is borrowed or shared, so that the holder may write to it.
  void unshare();

 private:
  [[noreturn]] void refuse(Kind expected) const;

  Kind kind_ = Kind::kNone;
  Tensor tensor_;
  std::shared_ptr<std::vector<Value>> items_;
};

std::string_view to_string(Value::Kind kind);

}  // namespace sardonyx
