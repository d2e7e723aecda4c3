#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "tools/bench/compare/places.h"

namespace weir::bench {

// As after a burst, the waker goes to sleep, and the sleeper has been idle for as long.
Figures measure_wake_up(const std::string& name) {
  Clock clock;
  const int event = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  std::vector<Duration> written(25);
  std::vector<Duration> woken(written.size());
  std::thread sleeper([&] {
    for (Duration& time : woken) {
      pollfd watched{event, POLLIN, 0};
      poll(&watched, 1, -1);
      eventfd_t one = 0;
      eventfd_read(event, &one);
      time = clock.now();
    }
  });
  for (Duration& time : written) {
    clock.sleep_for(std::chrono::milliseconds(10));
    time = clock.now();
    eventfd_write(event, 1);
  }
  sleeper.join();
  close(event);

  std::ranges::transform(woken, written, woken.begin(), std::minus());
  return {{name, static_cast<double>(Times(woken).percentile(50).count())}};
}

}  // namespace weir::bench
