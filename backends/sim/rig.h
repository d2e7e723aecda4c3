// Bare verbs on the model, with no socket layer: the floor under any protocol's figures.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "backends/sim/simulation.h"
#include "core/transport/batch.h"
#include "core/transport/verbs_queue_pair.h"

namespace weir::sim {

struct RigSettings {
  Settings simulation{};
  transport::QueueSizes sizes{
      .send_depth = 128, .receive_depth = 512, .inline_bytes = 236, .fetch_depth = 16};
  std::size_t memory_bytes = std::size_t{1} << 20;  // Of each end's one region.
};

// Two hosts, and a connected pair of reliable queue pairs. Either may read and write the other's
// region. Whatever fails throws std::runtime_error.
class Rig {
 public:
  class End {
   public:
    [[nodiscard]] HostId host() const { return host_; }

    [[nodiscard]] std::span<std::byte> memory() const { return region_->bytes(); }
    [[nodiscard]] transport::LocalBuffer local(std::size_t offset, std::uint32_t length) const;
    [[nodiscard]] transport::RemoteAddress remote(std::size_t offset) const;  // In the peer's.

    // The caller counts the send queue's slots.
    [[nodiscard]] transport::ReliableBatch batch() {
      return {transport::VerbsQueuePair::of(*queue_pair_), granted_.send_depth,
              granted_.inline_bytes};
    }

    // One request with a doorbell of its own.
    template <typename Verb, typename... Data>
    void post(const Verb& verb, const Data&... data) {
      transport::ReliableBatch one = batch();
      one.add(verb, data...);
      check(one.commit());
    }

    // The same with two scatter entries, which the hardware takes and a Batch does not.
    void post_gathered(const transport::WriteWithImm& verb, transport::LocalBuffer first,
                       transport::LocalBuffer second);

    void post_receives(std::uint32_t count, transport::LocalBuffer buffer = {});

    // Up to 16 completions, all successful, valid until the next call. spin() waits for one.
    std::span<const transport::Completion> poll();
    std::span<const transport::Completion> spin();

    // Spins until the peer's write has put that value there.
    void spin_on(std::size_t offset, std::byte value);

    // This task's time, with the CPU time that it has used so far.
    [[nodiscard]] Picoseconds now() const;

   private:
    friend class Rig;
    static void check(const Status& status);

    Simulation* simulation_ = nullptr;
    const End* peer_ = nullptr;
    HostId host_ = 0;
    std::unique_ptr<transport::CompletionQueue> queue_;
    std::unique_ptr<transport::QueuePair> queue_pair_;
    std::unique_ptr<transport::Region> region_;
    transport::QueueSizes granted_;
    std::array<transport::Completion, 16> completions_{};
  };

  using Role = std::function<void(End&)>;

  explicit Rig(RigSettings settings);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  // Runs a task on each host, until the client's returns. It may be called once.
  void run(const Role& client, const Role& server);

  [[nodiscard]] Simulation& simulation() { return simulation_; }
  [[nodiscard]] End& client() { return client_; }  // Host 0.
  [[nodiscard]] End& server() { return server_; }  // Host 1.

 private:
  transport::Event expect(const End& end, transport::EventKind kind);
  static void equip(End& end, const RigSettings& settings);

  Simulation simulation_;
  End client_;
  End server_;
};

}  // namespace weir::sim
