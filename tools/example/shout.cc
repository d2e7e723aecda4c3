#include "shout.h"

#include <array>
#include <cctype>
#include <span>

namespace shout {
namespace {

// Sends the text, then ends this direction of the stream so that the peer knows it has it all.
void say(weir::Socket& socket, std::string_view text) {
  socket.send(std::as_bytes(std::span(text))).value();
  socket.shutdown(weir::Shutdown::kSend).value();
}

std::string hear(weir::Socket& socket) {
  std::string text;
  std::array<char, 4096> buffer{};
  const weir::Bytes bytes = std::as_writable_bytes(std::span(buffer));
  while (const std::size_t count = socket.receive(bytes).value()) text.append(buffer.data(), count);
  return text;
}

}  // namespace

void serve(weir::Stack& stack, const weir::Address& local) {
  weir::Listener listener = stack.listen(local).value();
  weir::Socket client = listener.accept().value();
  std::string text = hear(client);
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  say(client, text);
}

std::string ask(weir::Stack& stack, const weir::Address& server, std::string_view text) {
  weir::Socket socket = stack.connect(server).value();
  say(socket, text);
  return hear(socket);
}

}  // namespace shout
