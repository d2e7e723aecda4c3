#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace weir::cli {

// One line of standard error that redraws itself, and is erased at the end. It shows only on a
// terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // For a caller in a fast loop: whether somebody has waited long enough to want a new drawing.
  [[nodiscard]] bool due() const;

  // Work of unknown length has no fraction, and shows its caption alone.
  void draw(std::optional<double> fraction, std::string_view caption);

  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  Clock::time_point next_draw_;
  bool visible_ = false;
};

}  // namespace weir::cli
