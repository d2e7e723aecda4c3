// What a run can find: broken invariants, and rare states that were reached.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace weir::props {

// docs/testing.md says what each one means.
enum class Invariant : std::uint8_t {
  kStreamIntegrity,
  kCleanEnd,
  kDataBeforeError,
  kSocketSemantics,
  kTimeOut,
  kCreditConservation,
  kDataFindsReceive,
  kQueueSlots,
  kRingBytes,
  kScatterEntry,
  kStableBuffer,
  kAdvertisedBuffer,
  kCompletionQueueRoom,
  kWireFormat,
  kTransportContract,
  kHeldBytesWake,
  kRightConnection,
  kIntake,
  kIntakeLimit,
  kIdleRest,
  kIdleSize,
  kPatientDrain,
  kPromptBurst,
  kTakesBypass,
  kLiveness,
  kNoLeak,
  kNoCrash,
  kCount,
};

enum class Rare : std::uint8_t {
  kRingWrap,
  kWrapCut,
  kEndsOnRingEnd,
  kVectorCut,
  kInlineAfterCopied,
  kInlineWrapsQueue,
  kGathered,
  kSendRingGrown,
  kGrownInFlight,
  kSendRingShrunk,
  kReceiveBufferGrown,
  kReceiveBufferShrunk,
  kGrowthRefused,
  kRecallGranted,
  kRecallDeclined,
  kTakenIn,
  kIntakeFull,
  kBudgetSpent,
  kSharedQueue,
  kPromptBurst,
  kLongDrain,
  kDrainGivenUp,
  kInexactFlush,
  kCreditStall,
  kBufferStall,
  kBothDirectionsFull,
  kSendQueueFull,
  kCounterWrap,
  kReceiverNotReady,
  kRetransmission,
  kIwarp,
  kInlineReduced,
  kQueueClamped,
  kRegistrationRefused,
  kConnectRefused,
  kConnectAbandoned,
  kSelfConnect,
  kHalfClose,
  kCloseWithHeldBytes,
  kSimultaneousClose,
  kExitWithHeldBytes,
  kReset,
  kFailedCompletion,
  kLateEvent,
  kErrorCutsWaitAll,
  kTimeOutUnderTraffic,
  kPeerKilled,
  kDeviceFatal,
  kLinkDown,
  kBypassCarried,
  kBypassInSharedMemory,
  kBypassLeftAndResumed,
  kBypassBesideKernelCall,
  kBypassReopened,
  kBypassLeftovers,
  kBypassRedialled,
  kBypassOutlastedOutage,
  kBypassGivenUp,
  kBypassSmallRing,
  kBypassWrongKey,
  kBypassSquatted,
  kCount,
};

inline constexpr auto kRareStates = static_cast<std::size_t>(Rare::kCount);

std::string_view name_of(Invariant invariant);
std::string_view name_of(Rare state);

struct Violation {
  Invariant invariant;
  std::string detail;
};

struct Findings {
  // Only the first is kept: what follows it is mostly its echo.
  std::optional<Violation> violation;
  std::array<std::uint32_t, kRareStates> rare{};
  std::function<void(std::string_view line)> narrator;  // Hears the story, if it is set.

  void reach(Rare state, std::uint64_t times = 1) {
    rare[static_cast<std::size_t>(state)] += static_cast<std::uint32_t>(times);
  }
  [[nodiscard]] bool reached(Rare state) const {
    return rare[static_cast<std::size_t>(state)] != 0;
  }
};

// Files the checkers' verdicts on one subject, such as one end of a connection.
class Judge {
 public:
  Judge(Findings& findings, std::string subject)
      : findings_(findings), subject_(std::move(subject)) {}

  // Returns `holds`. The text is formatted only if it does not.
  template <typename... Args>
  bool require(bool holds, Invariant invariant, fmt::format_string<const Args&...> text,
               const Args&... args) {
    if (!holds) [[unlikely]] {
      convict(invariant, text, fmt::make_format_args(args...));
    }
    return holds;
  }

  void reach_if(bool reached, Rare state) {
    if (reached) findings_.reach(state);
  }

  template <typename... Args>
  void tell(fmt::format_string<const Args&...> text, const Args&... args) {
    if (is_heard()) [[unlikely]] {
      narrate(text, fmt::make_format_args(args...));
    }
  }
  [[nodiscard]] bool is_heard() const { return static_cast<bool>(findings_.narrator); }

 private:
  [[gnu::cold]] void convict(Invariant invariant, fmt::string_view text, fmt::format_args args);
  [[gnu::cold]] void narrate(fmt::string_view text, fmt::format_args args);

  Findings& findings_;
  std::string subject_;
};

}  // namespace weir::props
