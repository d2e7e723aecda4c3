#pragma once

namespace weir::verbs {

// For a library inside a program that counts on having the low descriptor numbers.
struct Placement {
  // Gets each descriptor that is opened and kept, and returns the number that it moved it to. It
  // may get those of librdmacm, which a forked child goes on using, more than once.
  using Place = int (*)(int descriptor, bool is_librdmacms);

  // rdma-core reads its public fields anew for each call, so they may be changed.
  void move(int& descriptor, bool is_librdmacms = false) const {
    if (place == nullptr || descriptor < 0) return;
    if (const int moved = place(descriptor, is_librdmacms); moved != descriptor) descriptor = moved;
  }

  Place place = nullptr;
};

}  // namespace weir::verbs
