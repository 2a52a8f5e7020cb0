#include "sardonyx/stream.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>

#include "api/guarded.h"
#include "api/input_check.h"
#include "base/check.h"

#include "passes/grow_caches.h"

namespace sardonyx {
namespace {

/// One output that feeds back.
struct Link {
  size_t output = 0;
  size_t input = 0;
  Value initial;
  Value state;
  /// Set if the state is a buffer that grows in place, of which `length` rows along `axis` are in use.
  std::optional<size_t> cache;
  size_t axis = 0;
  int64_t length = 0;

  Shape shape_with(int64_t rows) const {
    Shape shape = state.tensor().shape();
    shape[axis] = rows;
    return shape;
  }

  /// The rows in use, in a new buffer.
  Tensor copied(int64_t capacity) const {
    const Tensor& from = state.tensor();
    Tensor to(from.dtype(), shape_with(capacity));
    if (length == 0 || to.size() == 0) return to;
    const auto lines = static_cast<size_t>(element_count(std::span(from.shape()).first(axis)));
    const size_t bytes = to.byte_size() / lines / static_cast<size_t>(capacity) * static_cast<size_t>(length);
    for (size_t line = 0; line < lines; ++line) {
      std::memcpy(static_cast<std::byte*>(to.data()) + line * (to.byte_size() / lines),
                  static_cast<const std::byte*>(from.data()) + line * (from.byte_size() / lines), bytes);
    }
    return to;
  }

  void set(Value value) {
    state = std::move(value);
    if (cache && state.is_tensor()) length = state.tensor().shape()[axis];
  }
};

Value own_copy(Value value) {
  const Value other_holder = value;
  value.unshare();
  return value;
}

}  // namespace

class Stream::Impl {
 public:
  Impl(Session owner, const std::map<std::string, std::string>& feedback,
       const std::map<std::string, Value>& initial)
      : session(std::move(owner)) {
    for (const auto& [output, input] : feedback)
      add_link(session.output_index(output), session.input_index(input));
    for (const auto& [name, value] : initial) {
      Link& link = links_[link_of(name)];
      check_input(session.input(link.input), value);
      link.initial = own_copy(value);
    }
    reset();
  }

  bool keeps(size_t output) const { return std::ranges::find(links_, output, &Link::output) != links_.end(); }

  void reset() {
    const std::lock_guard lock(mutex_);
    for (Link& link : links_) link.set(link.initial);
  }

  Value state(std::string_view input) const {
    const std::lock_guard lock(mutex_);
    const Link& link = links_[link_of(input)];
    return link.cache && link.state.is_tensor() ? link.copied(link.length) : own_copy(link.state);
  }

  void run(std::span<const Value> fed, std::span<Value> outputs, const RunOptions& options) {
    const std::lock_guard lock(mutex_);
    const Signature& signature = session.signature();
    require(outputs.size() == signature.outputs.size(), "the model has {} outputs, but got room for {}",
            signature.outputs.size(), outputs.size());
    std::vector<Value> inputs(fed.begin(), fed.end());
    inputs.resize(std::max(fed.size(), signature.inputs.size()));
    std::vector<Value> buffers(session.caches().size());
    for (Link& link : links_) {
      Value& input = inputs[link.input];
      if (!input.is_none()) continue;
      if (link.state.is_none()) {
        input = zeros(link, fed);
      } else if (!link.cache) {
        input = link.state;
      } else {
        const Tensor& buffer = link.state.tensor();
        if (buffer.shape()[link.axis] == link.length)
          link.state = link.copied(link.length + link.length / 2 + kLeastRoom);
        input = Tensor(buffer.dtype(), link.shape_with(link.length), buffer.data(), buffer.owner());
        buffers[*link.cache] = buffer;
      }
    }
    std::vector<Value> results(outputs.size() + buffers.size());
    session.run_buffered(inputs, buffers, results, options);

    // All that may fail comes before the state changes.
    std::vector<Value> states(links_.size());
    for (size_t i = 0; i < links_.size(); ++i) {
      states[i] = std::exchange(results[links_[i].output], Value());
      if (!links_[i].cache) states[i].unshare();
    }
    for (size_t i = 0; i < outputs.size(); ++i) results[i].unshare();
    for (size_t i = 0; i < links_.size(); ++i) {
      Link& link = links_[i];
      link.state = std::move(states[i]);
      if (link.cache) link.length = results[outputs.size() + *link.cache].tensor().elements<int64_t>()[0];
    }
    std::move(results.begin(), results.begin() + std::ssize(outputs), outputs.begin());
  }

  const Session session;

 private:
  static constexpr int64_t kLeastRoom = 64;

  void add_link(size_t output, size_t input) {
    const ValueInfo& from = session.signature().outputs[output];
    const ValueInfo& to = session.input(input);
    require(input < session.signature().inputs.size(), "'{}' is an initializer, which cannot have a state",
            to.name);
    require(std::ranges::find(links_, input, &Link::input) == links_.end(), "two outputs feed the input '{}'",
            to.name);
    require(from.dtype == DType::kUndefined || to.dtype == DType::kUndefined ||
                (from.kind == to.kind && from.dtype == to.dtype),
            "the output '{}' is {}, and cannot feed the input '{}', which is {}", from.name, from.type,
            to.name, to.type);
    Link& link = links_.emplace_back(Link{output, input});
    const std::span<const GrowingCache> caches = session.caches();
    for (size_t i = 0; i < caches.size(); ++i) {
      if (caches[i].input != input || caches[i].output != output) continue;
      link.cache = i;
      link.axis = static_cast<size_t>(caches[i].axis);
    }
  }

  size_t link_of(std::string_view input) const {
    const auto found = std::ranges::find(links_, session.input_index(input), &Link::input);
    require(found != links_.end(), "no output feeds the input '{}'", input);
    return static_cast<size_t>(found - links_.begin());
  }

  std::optional<int64_t> fed_size(const std::string& name, std::span<const Value> fed) const {
    for (size_t i = 0; !name.empty() && i < std::min(fed.size(), session.signature().inputs.size()); ++i) {
      const auto& dims = session.input(i).shape;
      if (!fed[i].is_tensor() || !dims || dims->size() != fed[i].tensor().shape().size()) continue;
      const auto found = std::ranges::find(*dims, name, &DeclaredDim::name);
      if (found != dims->end()) return fed[i].tensor().shape()[static_cast<size_t>(found - dims->begin())];
    }
    return {};
  }

  Value zeros(const Link& link, std::span<const Value> fed) const {
    const ValueInfo& input = session.input(link.input);
    if (input.optional) return {};
    if (input.kind == Value::Kind::kSequence) return Value::sequence({});
    require(input.kind == Value::Kind::kTensor && input.shape,
            "the input '{}' declares no shape, so it needs an initial state", input.name);
    const auto& output = session.signature().outputs[link.output].shape;
    Shape shape;
    for (const DeclaredDim& dim : *input.shape) {
      const size_t axis = shape.size();
      const bool grows =
          !dim.name.empty() && output && axis < output->size() && (*output)[axis].name != dim.name;
      shape.push_back(dim.size ? *dim.size : fed_size(dim.name, fed).value_or(grows ? 0 : 1));
    }
    const Tensor tensor(input.dtype, shape);
    std::memset(tensor.data(), 0, tensor.byte_size());
    return tensor;
  }

  std::vector<Link> links_;
  mutable std::mutex mutex_;
};

Stream::Stream(Session session, const std::map<std::string, std::string>& feedback,
               const std::map<std::string, Value>& initial)
    : impl_(std::make_unique<Impl>(std::move(session), feedback, initial)) {}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

const Session& Stream::session() const { return impl_->session; }
bool Stream::keeps(size_t output) const { return impl_->keeps(output); }
Value Stream::state(std::string_view input) const { return impl_->state(input); }
void Stream::reset() { impl_->reset(); }

void Stream::run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
  guarded([&] { impl_->run(inputs, outputs, options); });
}

std::vector<Value> Stream::run(const std::map<std::string, Value>& feeds, const RunOptions& options) {
  std::vector<Value> outputs(session().signature().outputs.size());
  run(session().in_order(feeds), outputs, options);
  return outputs;
}

}  // namespace sardonyx
