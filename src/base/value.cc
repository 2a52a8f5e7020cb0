#include "sardonyx/value.h"

#include "base/check.h"

namespace sardonyx {

std::string_view to_string(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::kTensor: return "a tensor";
    case Value::Kind::kSequence: return "a sequence";
    case Value::Kind::kMap: return "a map";
    default: return "no value";
  }
}

Value Value::sequence(std::vector<Value> items) {
  Value value;
  value.kind_ = Kind::kSequence;
  value.items_ = std::make_shared<std::vector<Value>>(std::move(items));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  require(keys.rank() == 1 && keys.shape() == values.shape(),
          "a map needs one value for each key, got keys {} and values {}", keys.shape(), values.shape());
  Value value = sequence({std::move(values)});
  value.kind_ = Kind::kMap;
  value.tensor_ = std::move(keys);
  return value;
}

const std::vector<Value>& Value::items() const {
  if (kind_ != Kind::kSequence) refuse(Kind::kSequence);
  return *items_;
}

std::vector<Value>& Value::own_items() {
  if (items_.use_count() != 1 || kind_ != Kind::kSequence) *this = sequence(items());
  return *items_;
}

const Tensor& Value::map_keys() const {
  if (kind_ != Kind::kMap) refuse(Kind::kMap);
  return tensor_;
}

const Tensor& Value::map_values() const {
  if (kind_ != Kind::kMap) refuse(Kind::kMap);
  return items_->front().tensor();
}

void Value::unshare() {
  if (kind_ == Kind::kTensor && tensor_.device().is_host() && tensor_.owner().use_count() != 1) {
    tensor_ = tensor_.clone();
  } else if (kind_ == Kind::kSequence) {
    for (Value& item : own_items()) item.unshare();
  }
}

void Value::refuse(Kind expected) const {
  fail(ErrorCode::kInvalidArgument, "expected {}, got {}", expected, kind_);
}

}  // namespace sardonyx
