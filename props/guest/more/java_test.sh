#!/usr/bin/env bash
# Java: a selector at the server, transferTo at the client, and a close that wakes a reader.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
hash java || fail "install default-jdk-headless first"
favour_the_bypass

cat >Echo.java <<'JAVA'
import java.net.*;
import java.nio.*;
import java.nio.channels.*;
import java.nio.file.*;

public class Echo {
  public static void main(String[] arguments) throws Exception {
    var address = new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1]));
    var listener = ServerSocketChannel.open().bind(address);
    var client = SocketChannel.open(address);
    var server = listener.accept();
    var selector = Selector.open();
    server.configureBlocking(false).register(selector, SelectionKey.OP_READ);

    var reader = new Thread(() -> {
      try (var file = FileChannel.open(Path.of("sent"))) {
        for (long at = 0; at < file.size();) at += file.transferTo(at, 1 << 16, client);
        client.read(ByteBuffer.allocate(1));
      } catch (Exception error) {
        System.out.println(error.getClass().getSimpleName());
      }
    });
    reader.start();
    var received = ByteBuffer.allocate((int) Files.size(Path.of("sent")));
    while (received.hasRemaining()) {
      selector.select(key -> {});
      server.read(received);
    }
    Files.write(Path.of("received"), received.array());
    Thread.sleep(1000);
    client.close();
    reader.join();
    selector.select(key -> {});
    System.out.println(server.read(ByteBuffer.allocate(1)));
  }
}
JAVA

begin "8 MB, and then a close"
random_file sent 8000000
expect $'AsynchronousCloseException\n-1' "${run[@]}" java -XX:TieredStopAtLevel=1 Echo.java "$host" "$port"
same_bytes sent received
went_by_bypass 8000000
