// Usage: scripted_end api|rsocket|sockets IP:PORT STEP...
//
// One end of some connections, through the C++ API, rsockets' calls or libc's. It takes the steps
// in order and returns from main() with its connections open. What it sends comes from standard
// input, and what it receives goes to standard output. A step that fails ends it with status 1.
//
//   tos=N               Sets the traffic class on every socket, also those to come.
//   listen  accept=N  connect=N
//   send=BYTES          On each connection in turn, as are the next six.
//   pour                Sends all of its input, as that comes.
//   burst=N             N sends of 10 bytes, with nothing in between.
//   receive=BYTES
//   read=BYTES          Up to the end of the stream, and so many a second. 0 is no limit.
//   echo                Up to the end of the stream.
//   close
//   sleep=SECONDS  abort
//   trap                From now on, a handler for SIGTERM ends it with status 7.
//   mark=FILE           Writes there how many KiB of its memory are pinned.
//   await=FILE          Until that exists.
#include <netinet/in.h>
#include <rdma/rsocket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "weir/verbs.h"

namespace weir {
namespace {

// Connections are numbered in the order in which they were made. Every call throws its failure.
class Face {
 public:
  virtual ~Face() = default;
  virtual void set_class(int traffic_class) = 0;
  virtual void listen(const Address& address) = 0;
  virtual void accept() = 0;
  virtual void connect(const Address& address) = 0;
  virtual std::size_t send(std::size_t connection, ConstBytes data) = 0;
  virtual std::size_t receive(std::size_t connection, Bytes buffer) = 0;
  virtual void close(std::size_t connection) = 0;
};

class Api final : public Face {
 public:
  void set_class(int traffic_class) override {
    fabric_.traffic_class = static_cast<std::uint8_t>(traffic_class);
  }
  void listen(const Address& address) override {
    listener_ = stack_.listen(address, {}, fabric_).value();
  }
  void accept() override { sockets_.push_back(listener_.accept().value()); }
  void connect(const Address& address) override {
    sockets_.push_back(stack_.connect(address, {}, fabric_).value());
  }
  std::size_t send(std::size_t connection, ConstBytes data) override {
    return sockets_[connection].send(data).value();
  }
  std::size_t receive(std::size_t connection, Bytes buffer) override {
    return sockets_[connection].receive(buffer).value();
  }
  void close(std::size_t connection) override { sockets_[connection].close(); }

 private:
  Stack& stack_ = verbs_stack();
  FabricOptions fabric_;
  Listener listener_;
  std::vector<Socket> sockets_;
};

struct Calls {
  decltype(&rsocket) socket;
  decltype(&rsetsockopt) setsockopt;
  decltype(&rbind) bind;
  decltype(&rlisten) listen;
  decltype(&raccept) accept;
  decltype(&rconnect) connect;
  decltype(&rwrite) write;
  decltype(&rread) read;
  decltype(&rclose) close;
};

constexpr Calls kRsocket{rsocket,  rsetsockopt, rbind, rlisten, raccept,
                         rconnect, rwrite,      rread, rclose};
constexpr Calls kLibc{socket, setsockopt, bind, listen, accept, connect, write, read, close};

template <typename Value>
Value check(Value result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

class Descriptors final : public Face {
 public:
  Descriptors(const Calls& calls, bool is_ipv6) : calls_(calls), is_ipv6_(is_ipv6) {}

  void set_class(int traffic_class) override {
    class_ = traffic_class;
    if (listener_ >= 0) give_class(listener_);
    for (const int fd : fds_) give_class(fd);
  }
  void listen(const Address& address) override {
    listener_ = open();
    check(calls_.bind(listener_, address.as_sockaddr(), address.sockaddr_length()));
    check(calls_.listen(listener_, SOMAXCONN));
  }
  void accept() override { fds_.push_back(check(calls_.accept(listener_, nullptr, nullptr))); }
  void connect(const Address& address) override {
    fds_.push_back(open());
    check(calls_.connect(fds_.back(), address.as_sockaddr(), address.sockaddr_length()));
  }
  std::size_t send(std::size_t connection, ConstBytes data) override {
    return static_cast<std::size_t>(
        check(calls_.write(fds_[connection], data.data(), data.size())));
  }
  std::size_t receive(std::size_t connection, Bytes buffer) override {
    return static_cast<std::size_t>(
        check(calls_.read(fds_[connection], buffer.data(), buffer.size())));
  }
  void close(std::size_t connection) override { check(calls_.close(fds_[connection])); }

 private:
  int open() {
    const int fd = check(calls_.socket(is_ipv6_ ? AF_INET6 : AF_INET, SOCK_STREAM, 0));
    give_class(fd);
    return fd;
  }

  void give_class(int fd) {
    if (!class_) return;
    check(is_ipv6_ ? calls_.setsockopt(fd, IPPROTO_IPV6, IPV6_TCLASS, &*class_, sizeof(int))
                   : calls_.setsockopt(fd, IPPROTO_IP, IP_TOS, &*class_, sizeof(int)));
  }

  const Calls& calls_;
  const bool is_ipv6_;
  std::optional<int> class_;
  int listener_ = -1;
  std::vector<int> fds_;
};

std::unique_ptr<Face> make_face(const std::string& name, bool is_ipv6) {
  if (name == "api") return std::make_unique<Api>();
  return std::make_unique<Descriptors>(name == "rsocket" ? kRsocket : kLibc, is_ipv6);
}

std::vector<std::byte> read_input(std::size_t bytes) {
  std::vector<std::byte> data(bytes);
  if (std::fread(data.data(), 1, bytes, stdin) != bytes) throw std::runtime_error("input ended");
  return data;
}

void mark(const std::string& file) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmPin:") {
  }
  status >> word;
  std::ofstream(file + ".part") << word << '\n';
  std::filesystem::rename(file + ".part", file);
}

class Script {
 public:
  Script(const std::string& face, const Address& address)
      : address_(address), face_(make_face(face, address.is_ipv6())) {}

  void take(const std::string& step, const std::string& value) {
    const std::size_t number = std::strtoul(value.c_str(), nullptr, 0);
    if (step == "tos") return face_->set_class(static_cast<int>(number));
    if (step == "listen") return face_->listen(address_);
    if (step == "sleep") return std::this_thread::sleep_for(std::chrono::seconds(number));
    if (step == "abort") std::abort();
    if (step == "trap") return static_cast<void>(std::signal(SIGTERM, [](int) { _exit(7); }));
    if (step == "mark") return mark(value);
    if (step == "await") {
      while (!std::filesystem::exists(value)) std::this_thread::sleep_for(kPollInterval);
    } else if (step == "accept" || step == "connect") {
      for (std::size_t i = 0; i < number; ++i, ++connections_) {
        step == "accept" ? face_->accept() : face_->connect(address_);
      }
    } else {
      for (std::size_t i = 0; i < connections_; ++i) take_on(i, step, number);
    }
  }

 private:
  static constexpr std::chrono::milliseconds kPollInterval{200};
  static constexpr std::size_t kSmallSend = 10;
  static constexpr std::size_t kChunk = 1 << 16;

  void take_on(std::size_t connection, const std::string& step, std::size_t number) {
    if (step == "close") return face_->close(connection);
    if (step == "send") return send(connection, read_input(number));
    if (step == "pour") {
      while (const ssize_t got = check(read(STDIN_FILENO, buffer_.data(), kChunk))) {
        send(connection, std::span(buffer_).first(static_cast<std::size_t>(got)));
      }
    } else if (step == "burst") {
      const std::vector<std::byte> data = read_input(number * kSmallSend);
      for (std::size_t i = 0; i < number; ++i) {
        send(connection, std::span(data).subspan(i * kSmallSend, kSmallSend));
      }
    } else if (step == "receive") {
      for (std::size_t left = number, got = 0; left > 0; left -= got) {
        got = print(receive(connection, left));
        if (got == 0) throw std::runtime_error("the stream ended early");
      }
    } else if (step == "read") {
      while (const std::size_t got = print(receive(connection, number > 0 ? number : kChunk))) {
        if (number > 0)
          std::this_thread::sleep_for(std::chrono::microseconds(got * 1'000'000 / number));
      }
    } else if (step == "echo") {
      for (ConstBytes got; !(got = receive(connection, kChunk)).empty();) send(connection, got);
    } else {
      throw std::runtime_error("no such step");
    }
  }

  void send(std::size_t connection, ConstBytes data) {
    while (!data.empty()) data = data.subspan(face_->send(connection, data));
  }

  ConstBytes receive(std::size_t connection, std::size_t most) {
    const Bytes room = std::span(buffer_).first(std::min(most, kChunk));
    return room.first(face_->receive(connection, room));
  }

  static std::size_t print(ConstBytes data) {
    return std::fwrite(data.data(), 1, data.size(), stdout);
  }

  const Address address_;
  const std::unique_ptr<Face> face_;
  std::size_t connections_ = 0;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(kChunk);
};

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::string step = "start";
  try {
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    weir::Script script(words.at(0), weir::Address::parse(words.at(1)).value());
    for (std::size_t i = 2; i < words.size(); ++i) {
      step = words[i];
      const std::size_t sign = step.find('=');
      script.take(step.substr(0, sign), step.substr(sign + 1));
    }
  } catch (const std::exception& error) {
    std::cerr << step << ": " << error.what() << '\n';
    return 1;
  }
}
