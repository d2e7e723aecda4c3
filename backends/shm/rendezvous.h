// How two processes find each other: by an abstract Unix socket that is named after the port alone.
// With the address in the name, another user's 127.0.0.1 could take a wildcard's clients.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "backends/shm/descriptors.h"
#include "core/transport/queue_pair.h"
#include "weir/address.h"

namespace weir::shm {

// The first message in each direction. Unless it is a refusal, its sender's arena comes with it.
struct Hello {
  static constexpr std::uint32_t kVersion = 1;
  enum class Kind : std::uint32_t { kRequest, kAccept, kRefuse };

  Hello() = default;
  Hello(Kind kind, std::span<const std::byte> data, const Address& sender = {},
        const Address& receiver = {});

  std::uint32_t version = kVersion;
  Kind kind{};
  sockaddr_in6 from{};  // Of a request, as is the next. Either may be a sockaddr_in.
  sockaddr_in6 to{};
  std::array<std::byte, transport::kMaxPrivateDataBytes> private_data{};
};

// A socket on which no call waits. After the two Hellos it carries only rings of the doorbell, and
// its end tells that the peer has gone.
class Socket {
 public:
  struct Nothing {};
  struct End {};
  struct Message {
    Hello hello;
    Descriptor arena;
  };
  using Received = std::variant<Nothing, End, Message, Error>;

  // Takes a port, or for 0 a free one.
  static Result<Socket> bind(Descriptors& descriptors, std::uint16_t port);

  // For an abstract name of any other kind.
  static Result<Socket> listen(Descriptors& descriptors, const std::string& name);
  static Result<Socket> dial(Descriptors& descriptors, const std::string& name);
  Result<Socket> accept();

  Socket(Descriptors& descriptors, Descriptor descriptor, std::uint16_t port = 0)
      : descriptors_(&descriptors), descriptor_(std::move(descriptor)), port_(port) {}
  Socket(Socket&&) = default;
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] int number() const { return *descriptor_; }
  [[nodiscard]] std::uint16_t port() const { return port_; }

  // It refuses a listener that may not have its port.
  Status connect(std::uint16_t port);

  // Whether the process at the other end is allowed that port.
  [[nodiscard]] bool may_peer_have(std::uint16_t port) const;

  [[nodiscard]] std::optional<uid_t> peer_user() const;

  Status send(const Hello& hello, const Descriptor& arena = {});
  Received receive();

  // If that fails it hangs up, since a lost ring would leave the peer asleep for good. It is
  // no error that the peer has gone.
  Status ring();

  void hang_up();

  void keep_in_children() const { descriptor_.keep_in_children(); }

  // Closes a forked child's copy, and leaves the parent's as it is.
  void let_go() { descriptor_ = {}; }

 private:
  Descriptors* descriptors_;
  Descriptor descriptor_;
  std::uint16_t port_;
};

}  // namespace weir::shm
