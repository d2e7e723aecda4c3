#include "tools/cli/progress_bar.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace weir::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDraw{300};
constexpr std::chrono::milliseconds kRedraw{100};
constexpr std::size_t kCells = 24;

}  // namespace

ProgressBar::ProgressBar()
    : on_terminal_(isatty(STDERR_FILENO) != 0), next_draw_(Clock::now() + kFirstDraw) {}

ProgressBar::~ProgressBar() { erase(); }

bool ProgressBar::due() const { return on_terminal_ && Clock::now() >= next_draw_; }

void ProgressBar::draw(std::optional<double> fraction, std::string_view caption) {
  if (!on_terminal_) return;
  std::string line(caption);
  if (fraction) {
    const double done = std::clamp(*fraction, 0.0, 1.0);
    const std::string filled(static_cast<std::size_t>(done * kCells), '#');
    line = fmt::format("[{:-<{}}] {:3.0f}%  {}", filled, kCells, done * 100, caption);
  }
  // A line that wraps cannot be redrawn.
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0) {
    line.resize(std::min<std::size_t>(line.size(), window.ws_col - 1U));
  }
  std::fprintf(stderr, "\r%s\033[K", line.c_str());
  visible_ = true;
  next_draw_ = Clock::now() + kRedraw;
}

void ProgressBar::erase() {
  if (visible_) std::fputs("\r\033[K", stderr);
  visible_ = false;
}

}  // namespace weir::cli
