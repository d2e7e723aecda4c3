#include "core/transport/batch.h"

#include <gtest/gtest.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/transport/errors.h"

namespace weir::transport {
namespace {

using Lines = std::vector<std::string>;

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::string describe(const RemoteAddress& target) {
  return " to " + std::to_string(target.address) + "/" + std::to_string(target.key);
}
std::string describe(const Send&) { return "send"; }
std::string describe(const Write& write) { return "write" + describe(write.target); }
std::string describe(const WriteWithImm& write) {
  return "write " + std::to_string(write.immediate) + describe(write.target);
}
std::string describe(const Payload& payload) {
  if (payload.length == 0) return payload.is_inline ? " empty but inline" : "";
  const std::string text(reinterpret_cast<const char*>(payload.data), payload.length);
  return " '" + text + (payload.is_inline ? "' inline" : "' key " + std::to_string(payload.key));
}

// Writes down what a backend would be asked to post.
class BatchTest : public testing::Test, public WorkQueues {
 protected:
  Status post(const Batch& batch) override {
    ++doorbells;
    batch.for_each([&](const auto& verb, const Payload& payload) {
      posted.push_back(std::to_string(verb.id) + (verb.signalled ? "! " : " ") + describe(verb) +
                       describe(payload));
    });
    return answer;
  }
  Status post_receives(std::span<const Receive>) override { return kDeviceFailed; }

  Status answer;
  int doorbells = 0;
  Lines posted;
};

TEST_F(BatchTest, PostsEachVerbWithItsOwnFieldsInOrderWithOneDoorbell) {
  std::array<char, 3> buffer{'a', 'b', 'c'};
  Batch batch(*this, 8, 64);
  batch.add(Write{.id = 1, .target = {100, 7}},
            LocalBuffer{reinterpret_cast<std::byte*>(buffer.data()), 3, 9});
  batch.add(Send{.id = 2}, Inline{bytes_of("hi")});
  batch.add(WriteWithImm{.id = 3, .target = {200, 8}, .immediate = 55, .signalled = true});
  EXPECT_EQ(batch.size(), 3);
  EXPECT_EQ(doorbells, 0);

  EXPECT_TRUE(batch.commit());
  EXPECT_EQ(doorbells, 1);
  EXPECT_EQ(posted,
            (Lines{"1 write to 100/7 'abc' key 9", "2 send 'hi' inline", "3! write 55 to 200/8"}));
  EXPECT_EQ(batch.size(), 0);
}

TEST_F(BatchTest, AnEmptyBatchRingsNoDoorbell) {
  EXPECT_TRUE(Batch(*this, 0, 0).commit());
  EXPECT_EQ(doorbells, 0);
}

TEST_F(BatchTest, InlineDataIsCopiedByAddAndAListBecomesOneRun) {
  std::string text = "abcdef";
  const std::array pieces{bytes_of(text).last(2), bytes_of({}), bytes_of(text).first(3)};
  Batch batch(*this, 8, 5);
  batch.add(Send{.id = 1}, InlineList{pieces});
  batch.add(Send{.id = 2}, Inline{pieces[0]});
  batch.add(Send{.id = 3}, Inline{});
  text.assign(6, 'x');
  EXPECT_TRUE(batch.commit());
  EXPECT_EQ(posted, (Lines{"1 send 'efabc' inline", "2 send 'ef' inline", "3 send"}));
}

TEST_F(BatchTest, OneByteTooMuchInlinePostsNothingAndTheFirstErrorSticks) {
  const std::array pieces{bytes_of("abc"), bytes_of("de")};
  Batch batch(*this, 2, 4);
  batch.add(Send{});
  batch.add(Send{}, InlineList{pieces});
  batch.add(Send{});
  batch.add(Send{});  // The queue is full too.
  EXPECT_EQ(batch.commit().error().code(), std::errc::message_size);
  EXPECT_EQ(doorbells, 0);
}

TEST_F(BatchTest, AGenerousDeviceDoesNotRaiseTheBatchsOwnInlineLimit) {
  Batch batch(*this, 8, 4096);
  batch.add(Send{}, Inline{bytes_of(std::string(Batch::kMaxInlineBytes + 1, 'x'))});
  EXPECT_EQ(batch.commit().error().code(), std::errc::message_size);
}

TEST_F(BatchTest, SlotsAreUsedUpByCommitsThatSucceedAndOnlyByThose) {
  Batch batch(*this, 3, 0);
  const auto post_sends = [&](int count) {
    for (int i = 0; i < count; ++i) batch.add(Send{});
    return batch.commit().error().code();
  };
  EXPECT_EQ(post_sends(4), std::errc::no_buffer_space);
  EXPECT_EQ(post_sends(2), std::errc{});
  EXPECT_EQ(post_sends(2), std::errc::no_buffer_space);
  EXPECT_EQ(post_sends(1), std::errc{});
  EXPECT_EQ(posted.size(), 3);
}

TEST_F(BatchTest, HoldsItsLimitOfTheLargestVerbAndNoMore) {
  Batch batch(*this, 100, 0);
  for (std::uint32_t i = 0; i < Batch::kMaxRequests; ++i) batch.add(WriteWithImm{});
  EXPECT_FALSE(batch.has_room_for(1));
  EXPECT_TRUE(batch.commit());
  for (std::uint32_t i = 0; i <= Batch::kMaxRequests; ++i) batch.add(Send{});
  EXPECT_EQ(batch.commit().error().code(), std::errc::argument_list_too_long);
  EXPECT_EQ(posted.size(), Batch::kMaxRequests);
}

TEST_F(BatchTest, HasRoomForTellsExactlyWhenTheLargestInlineDataFits) {
  const std::string largest(Batch::kMaxInlineBytes, 'x');
  Batch batch(*this, 100, Batch::kMaxInlineBytes);
  const auto fill = [&] {
    while (batch.has_room_for(1)) batch.add(Send{}, Inline{bytes_of(largest)});
  };
  fill();
  EXPECT_TRUE(batch.commit());
  EXPECT_GT(posted.size(), 1);
  fill();
  batch.add(Send{}, Inline{bytes_of(largest)});
  EXPECT_EQ(batch.commit().error().code(), std::errc::argument_list_too_long);
}

TEST_F(BatchTest, CommitPassesOnTheBackendsError) {
  answer = kDeviceFailed;
  Batch batch(*this, 8, 0);
  batch.add(Send{});
  EXPECT_EQ(batch.commit().error().code(), std::errc::network_down);
}

}  // namespace
}  // namespace weir::transport
