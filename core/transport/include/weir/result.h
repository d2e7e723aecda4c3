#pragma once

#include <optional>
#include <system_error>
#include <utility>

namespace weir {

// Why a call failed. It owns nothing, so failing never allocates.
class Error {
 public:
  // `message` must outlive the program's use of Weir; a string literal does.
  constexpr Error(std::errc code, const char* message) : code_(code), message_(message) {}

  // What errno would be for a TCP socket.
  [[nodiscard]] constexpr std::errc code() const { return code_; }

  // One line that names the cause and, where there is one, the cure.
  [[nodiscard]] constexpr const char* message() const { return message_; }

  // Throws a std::system_error with this code, whose what() is this message.
  [[noreturn]] void raise() const;

 private:
  std::errc code_;
  const char* message_;
};

// A value, or the error that prevented it. Modelled on std::expected.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(error) {}

  explicit operator bool() const { return value_.has_value(); }

  // These need a value.
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

  // The value, or else error().raise().
  T& value() & {
    if (!value_) error_.raise();
    return *value_;
  }
  const T& value() const& {
    if (!value_) error_.raise();
    return *value_;
  }
  T value() && { return std::move(value()); }

  // Its code is std::errc{} if nothing failed.
  [[nodiscard]] Error error() const { return error_; }

 private:
  std::optional<T> value_;
  Error error_{std::errc{}, "success"};
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(error) {}

  explicit operator bool() const { return error_.code() == std::errc{}; }

  void value() const {
    if (!*this) error_.raise();
  }

  [[nodiscard]] Error error() const { return error_; }

 private:
  Error error_{std::errc{}, "success"};
};

using Status = Result<void>;

}  // namespace weir
