#pragma once

// Reading protobuf fields. Readers switch on a field's number and wire type together, so a field of the wrong
// type is skipped like an unknown one:
//
//   for (Message m(bytes); m.next();) {
//     switch (m.tag_and_type()) {
//       case bytes_field(1): name = m.get_string(); break;
//       default: m.skip();

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace sardonyx::onnx {

static_assert(std::endian::native == std::endian::little, "tensors are used as they lie in the file");

class Message : public protozero::pbf_reader {
 public:
  explicit Message(std::string_view bytes) : pbf_reader(bytes.data(), bytes.size()) {}

  std::string_view get_span() {
    const protozero::data_view span = get_view();
    return {span.data(), span.size()};
  }

  /// Calls `add` with the current field's integer, or with each of them if it is packed.
  template <class Add>
  void each_int(const Add& add) {
    if (wire_type() == protozero::pbf_wire_type::varint) return add(get_int64());
    for (const int64_t value : get_packed_int64()) add(value);
  }

  /// The same for floats.
  template <class Add>
  void each_float(const Add& add) {
    if (wire_type() == protozero::pbf_wire_type::fixed32) return add(get_float());
    for (const float value : get_packed_float()) add(value);
  }
};

constexpr uint32_t int_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr uint32_t float_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr uint32_t double_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed64);
}
/// A string, a message or a packed list.
constexpr uint32_t bytes_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

/// The string or message with this number, which is empty if absent.
inline std::string_view find_bytes(std::string_view message, uint32_t number) {
  Message m(message);
  return m.next(number, protozero::pbf_wire_type::length_delimited) ? m.get_span() : std::string_view();
}

/// The integer with this number, which is zero if absent.
inline int64_t find_int(std::string_view message, uint32_t number) {
  Message m(message);
  return m.next(number, protozero::pbf_wire_type::varint) ? m.get_int64() : 0;
}

/// Calls `visit` with each string or message that has this number.
template <class Visit>
void each_bytes(std::string_view message, uint32_t number, const Visit& visit) {
  for (Message m(message); m.next(number, protozero::pbf_wire_type::length_delimited);) visit(m.get_span());
}

}  // namespace sardonyx::onnx
