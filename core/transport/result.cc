#include "weir/result.h"

namespace weir {
namespace {

// std::system_error would append strerror's text to a message that already says more.
class Failure : public std::system_error {
 public:
  explicit Failure(Error error)
      : std::system_error(std::make_error_code(error.code())), message_(error.message()) {}

  const char* what() const noexcept override { return message_; }

 private:
  const char* message_;
};

}  // namespace

void Error::raise() const { throw Failure(*this); }

}  // namespace weir
