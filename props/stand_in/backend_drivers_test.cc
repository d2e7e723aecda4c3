// The verbs backend on each vendor's provider.
#include <cerrno>
#include <string>
#include <tuple>

#include "props/stand_in/backend_fixture.h"
#include "props/stand_in/vendors.h"

namespace weir::stand_in {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class FaultyProvider : public Backend, public testing::WithParamInterface<std::size_t> {
 protected:
  FaultyProvider() { quirks = kFaults[GetParam()].quirks; }
};

TEST_P(FaultyProvider, CarriesBatchesOfEverySize) {
  connect();
  for (const std::uint32_t bytes : {1, 32, 33, 128, 129}) {
    EXPECT_TRUE(carries_a_batch(bytes)) << bytes;
  }
}

TEST_P(FaultyProvider, WouldFailIfItWereTrusted) {
  quirks.vendor_id = kMellanox;
  connect();
  EXPECT_FALSE(carries_a_batch(33));
}

INSTANTIATE_TEST_SUITE_P(, FaultyProvider, testing::Range(std::size_t{0}, kFaults.size()),
                         [](const auto& each) { return kFaults[each.param].name; });

// Its id, the inline bytes that it gets of 128, and whether its flush is exact.
using Vendor = std::tuple<std::uint32_t, std::uint32_t, bool>;
class SoundProvider : public Backend, public testing::WithParamInterface<Vendor> {};

TEST_P(SoundProvider, GetsWhatItsVendorIsKnownFor) {
  quirks = {.vendor_id = std::get<0>(GetParam()), .builder = Builder::kWorks};
  connect();
  EXPECT_EQ(Vendor(quirks.vendor_id, sizes_.inline_bytes,
                   client_->info().device->limits().flushes_exactly),
            GetParam());
  EXPECT_TRUE(carries_a_batch(32));
  EXPECT_TRUE(carries_a_batch(500));
}

INSTANTIATE_TEST_SUITE_P(, SoundProvider,
                         testing::Values(Vendor(kMellanox, 128, true), Vendor(kSoftRoce, 128, true),
                                         Vendor(kBroadcom, 128, false), Vendor(kIntel, 128, false),
                                         Vendor(kHiSilicon, 32, false), Vendor(kMana, 0, false),
                                         Vendor(kUnknown, 0, false)));

class ForcedPostSend : public Backend {
 protected:
  ForcedPostSend() : Backend(verbs::PostPath::kPostSend) {}
};

TEST_F(ForcedPostSend, AvoidsTheBuilderOfATrustedVendor) {
  quirks.builder = Builder::kKeepsLastRequest;
  connect();
  EXPECT_TRUE(carries_a_batch(33));
}

class Creation : public Backend {
 protected:
  Creation() {
    quirks.before_slow_call = [this](std::string_view name) {
      if (name == "ibv_create_qp") ++tries_;
    };
  }

  int tries_ = 0;
};

TEST_F(Creation, TheInlineLimitIsFoundToTheByteAndOnlyOnce) {
  quirks.most_inline_granted = 101;
  EXPECT_EQ(create(*resolve()).value().inline_bytes, 101);
  tries_ = 0;
  connect();
  EXPECT_EQ(tries_, 2);
  EXPECT_EQ(sizes_.inline_bytes, 101);
  EXPECT_TRUE(carries_a_batch(101));
  EXPECT_EQ(create(*resolve(), {.send_depth = 5, .inline_bytes = 24}).value().inline_bytes, 24);
}

TEST_F(Creation, ADeviceThatGrantsNoInlineDataStillWorks) {
  quirks.most_inline_granted = 0;
  connect();
  EXPECT_EQ(sizes_.inline_bytes, 0);
  EXPECT_TRUE(carries_a_batch(1));
}

TEST_F(Creation, AFullDeviceIsTriedTwiceAndCostsLaterQueuePairsNothing) {
  quirks.refuses_queue_pairs = true;
  EXPECT_FALSE(create(*resolve()));
  EXPECT_EQ(tries_, 2);
  quirks.refuses_queue_pairs = false;
  EXPECT_EQ(create(*resolve()).value().inline_bytes, kSizes.inline_bytes);
}

TEST_F(Creation, AnErrnoWithTwoCausesNamesBoth) {
  const Pair pair = resolve();
  transport::Device& device = *pair->info().device;
  quirks.completion_queue_errno = EIO;
  EXPECT_THAT(device.create_completion_queue(8).error().message(),
              AllOf(HasSubstr("ulimit -l"), HasSubstr("has failed")));

  quirks.completion_queue_errno = ENOMEM;
  const std::string message = device.create_completion_queue(8).error().message();
  if (device.limits().locked_memory_bytes == SIZE_MAX) {
    EXPECT_THAT(message, HasSubstr("device has no room"));
  } else {
    EXPECT_THAT(message, AllOf(HasSubstr("ulimit -l"), HasSubstr("device is full")));
  }
}

}  // namespace
}  // namespace weir::stand_in
