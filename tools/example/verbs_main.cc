// The example on real adapters, or with none on 127.0.0.1.
#include <exception>
#include <iostream>

#include "shout.h"
#include "weir/verbs.h"

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: shout_verbs ADDRESS:PORT        answer one client\n"
                 "       shout_verbs ADDRESS:PORT TEXT   ask that server\n";
    return 2;
  }
  const weir::Address address = weir::Address::parse(argv[1]).value();
  if (argc == 2) {
    shout::serve(weir::verbs_stack(), address);
  } else {
    std::cout << shout::ask(weir::verbs_stack(), address, argv[2]) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "shout_verbs: " << error.what() << '\n';
  return 1;
}
