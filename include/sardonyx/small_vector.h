#pragma once

#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <span>
#include <type_traits>

namespace sardonyx {

/// A vector of plain values that holds its first N without allocating, so that shapes cost no malloc.
template <class T, size_t N = 6>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVector() = default;
  explicit SmallVector(size_t size, T fill = T()) { resize(size, fill); }
  SmallVector(std::initializer_list<T> items) { append({items.begin(), items.size()}); }
  explicit SmallVector(std::span<const T> items) { append(items); }
  SmallVector(const SmallVector& other) { append(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    size_ = 0;
    append(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(T item) {
    reserve(size_ + 1);
    data_[size_++] = item;
  }
  /// `items` must not lie inside this vector.
  void append(std::span<const T> items) {
    reserve(size_ + items.size());
    for (const T& item : items) data_[size_++] = item;
  }
  void resize(size_t size, T fill = T()) {
    reserve(size);
    for (size_t i = size_; i < size; ++i) data_[i] = fill;
    size_ = size;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  void reserve(size_t needed) {
    if (needed > capacity_) [[unlikely]]
      grow(needed);
  }
  [[gnu::noinline]] void grow(size_t needed) {
    T* larger = new T[2 * needed];
    std::memcpy(static_cast<void*>(larger), static_cast<const void*>(data_), size_ * sizeof(T));
    release();
    data_ = larger;
    capacity_ = 2 * needed;
  }
  void release() {
    if (data_ != local_) delete[] data_;
    data_ = local_;
    capacity_ = N;
  }
  void take(SmallVector& other) {
    size_ = other.size_;
    if (other.data_ == other.local_) {
      std::memcpy(static_cast<void*>(local_), static_cast<const void*>(other.local_), sizeof(local_));
    } else {
      data_ = other.data_;
      capacity_ = other.capacity_;
      other.data_ = other.local_;
      other.capacity_ = N;
    }
    other.size_ = 0;
  }

  T local_[N]{};
  T* data_ = local_;
  size_t size_ = 0;
  size_t capacity_ = N;
};

}  // namespace sardonyx
