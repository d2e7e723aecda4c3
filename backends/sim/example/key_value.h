// A small key-value service on Weir's public API. Nothing in it knows of the simulator.
//
// A request is a line, "put KEY VALUE" or "get KEY". The reply is "+VALUE", or "-" if the key has
// none. Keys hold no space, and neither keys nor values hold a line break.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "weir/stack.h"

namespace key_value {

class Server {
 public:
  Server(weir::Stack& stack, const weir::Address& address);

  // Serves any number of clients at once, until `should_stop` says so.
  void run(const std::function<bool()>& should_stop);

 private:
  struct Session {
    weir::Socket socket;
    std::string input{};
  };

  void serve(Session& session);
  std::string answer(const std::string& request);

  weir::Stack& stack_;
  weir::Listener listener_;
  std::map<std::string, std::string> values_;
};

// A request that fails is sent again on a new connection, for up to ten seconds. After that the
// call throws std::system_error.
class Client {
 public:
  Client(weir::Stack& stack, const weir::Address& server) : stack_(stack), server_(server) {}

  void put(const std::string& key, const std::string& value);
  std::optional<std::string> get(const std::string& key);

  [[nodiscard]] int connections_made() const { return connections_made_; }

 private:
  std::string call(const std::string& request);
  weir::Result<std::string> try_call(const std::string& request);

  weir::Stack& stack_;
  weir::Address server_;
  weir::Socket socket_;
  int connections_made_ = 0;
};

}  // namespace key_value
