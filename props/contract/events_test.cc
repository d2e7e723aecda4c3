// The promises of events.h, of a Transport's two event sources, and of a Selector.
#include <algorithm>
#include <atomic>

#include "props/contract/fixture.h"

namespace weir::contract {
namespace {

using Channels = std::vector<Channel>;

class Events : public Contract {
 protected:
  static Channels channels_of(EventSource& source) {
    Channels channels;
    source.list_channels(channels);
    return channels;
  }

  Channels await_ready(Channels channels, Duration limit) {
    selector->wait(channels, runtime.now() + limit);
    return channels;
  }

  // Reads until no channel of the source is ready.
  std::vector<Event> drain(EventSource& source) {
    std::vector<Event> events;
    for (Channels ready; !(ready = await_ready(channels_of(source), kQuiet)).empty();) {
      for (const Channel channel : ready) source.read(channel, events);
    }
    return events;
  }

  Runtime& runtime = server_host.runtime;
  std::unique_ptr<Selector> selector = runtime.make_selector().value();
  EventSource& connections = server_host.transport.connection_events();
  EventSource& completions = server_host.transport.completion_events();
};

INSTANTIATE_TEST_SUITE_P(, Events, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

TEST_P(Events, CompletionsComeFromOneSourceAndAllElseFromTheOther) {
  connect();
  server.post_receive(1);
  server.queue->arm().value();
  client.post(Send{.signalled = true});
  client.await_completion();
  client.pair->disconnect();
  ASSERT_FALSE(await_ready(channels_of(completions), kPatience).empty());
  ASSERT_FALSE(await_ready(channels_of(connections), kPatience).empty());

  const std::vector<Event> others = drain(connections);
  EXPECT_EQ(std::ranges::count(others, EventKind::kDisconnected, &Event::kind), 1);
  EXPECT_EQ(std::ranges::count(others, EventKind::kCompletion, &Event::kind), 0);
  const std::vector<Event> wake_ups = drain(completions);
  ASSERT_EQ(wake_ups.size(), 1);
  EXPECT_EQ(wake_ups[0].kind, EventKind::kCompletion);
  EXPECT_EQ(wake_ups[0].endpoint, server.queue->id());
}

TEST_P(Events, OnlyAChannelWithEventsIsReadyAndItStaysSoUntilItIsRead) {
  connect();
  Channels all = channels_of(connections);
  completions.list_channels(all);
  EXPECT_EQ(await_ready(all, kQuiet), Channels{});

  server.post_receive(1);
  server.queue->arm().value();
  client.post(Send{});
  EXPECT_EQ(await_ready(all, kPatience), channels_of(completions));
  EXPECT_EQ(await_ready(all, -kQuiet), channels_of(completions));  // It looks once all the same.
  EXPECT_EQ(drain(completions).size(), 1);
  EXPECT_EQ(await_ready(all, {}), Channels{});
}

TEST_P(Events, ReadingAChannelWithNoEventReturnsAndLeavesTheListAlone) {
  connect();
  std::vector<Event> events(1);
  for (EventSource* source : {&connections, &completions}) {
    for (const Channel channel : channels_of(*source)) source->read(channel, events);
  }
  EXPECT_EQ(events.size(), 1);
}

TEST_P(Events, AWaitEndsNoEarlierThanItsDeadline) {
  for (int with_acceptor = 0; with_acceptor < 2; ++with_acceptor, listen()) {
    const Time start = runtime.now();
    EXPECT_EQ(await_ready(channels_of(connections), kQuiet), Channels{});
    EXPECT_GE(runtime.now() - start, kQuiet);
  }
}

TEST_P(Events, InterruptEndsTheNextWaitAndNoLaterOne) {
  listen();
  Channels channels = channels_of(connections);
  selector->interrupt();
  selector->interrupt();
  selector->wait(channels, kNever);
  EXPECT_EQ(channels, Channels{});
  const Time start = runtime.now();
  await_ready(channels_of(connections), kQuiet);
  EXPECT_GE(runtime.now() - start, kQuiet);
}

TEST_P(Events, InterruptEndsTheCurrentWaitOfItsOwnSelectorAlone) {
  const std::unique_ptr<Selector> other = runtime.make_selector().value();
  std::atomic<bool> has_returned = false;
  auto waiter = runtime.spawn("waiter", [&] {
    Channels none;
    selector->wait(none, kNever);
    has_returned = true;
  });
  other->interrupt();
  client_host.sleep_for(kQuiet);
  EXPECT_FALSE(has_returned);
  selector->interrupt();
  waiter.reset();
  EXPECT_TRUE(has_returned);
}

TEST_P(Events, ChannelsThatWereListedAfterListenCarryTheRequest) {
  listen();
  const Channels early = channels_of(connections);
  resolve(client);
  client.create();
  client.pair->connect({}).value();
  EXPECT_FALSE(await_ready(early, kPatience).empty());
}

TEST_P(Events, OneReaderTellsTwoTransportsApart) {
  connect();
  EventReader reader(runtime.make_selector().value(),
                     {&client_host.transport.completion_events(), &completions});
  std::size_t source = 0;
  for (const End* end : {&client, &server}) {
    end->queue->arm().value();
    end->post(Write{.target = {}, .signalled = true});
    const Event event = reader.wait(runtime.now() + kPatience).value();
    EXPECT_EQ(event.source, source++);
    EXPECT_EQ(event.endpoint, end->queue->id());
  }
}

TEST_P(Events, QueuesMayBeDestroyedWhileOtherTasksReadEachSource) {
  for (int round = 0; round < 10; ++round) {
    End near(client_host);
    End far(server_host);
    establish(near, far);
    far.post_receive(1);
    far.queue->arm().value();

    std::atomic<bool> is_done = false;
    const auto read_all = [&](EventReader& reader) {
      return runtime.spawn("reader", [&] {
        while (!is_done) reader.wait(kNever);
      });
    };
    EventReader control(runtime.make_selector().value(), {&connections});
    EventReader progress(runtime.make_selector().value(), {&completions});
    const auto first = read_all(control);
    const auto second = read_all(progress);
    near.post(Send{});  // Its completion event, and the disconnect, race with the destruction.
    near.destroy();
    far.destroy();
    is_done = true;
    control.interrupt();
    progress.interrupt();
  }
  connect();
  EXPECT_TRUE(carries_a_message(client, server));
}

}  // namespace
}  // namespace weir::contract
