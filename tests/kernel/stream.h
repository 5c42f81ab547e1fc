// One TCP connection through the real programs, segment by segment, under BPF_PROG_TEST_RUN.
#pragma once

#include <linux/pkt_cls.h>

#include "kernel/streams.h"
#include "kernel/verdicts.h"
#include "support/request_bed.h"

namespace tollgate {

// Looking into a frame that is not there fails the test.
class MaybeFrame {
 public:
  MaybeFrame() = default;
  MaybeFrame(Frame frame) : frame_(std::move(frame)) {}

  explicit operator bool() const { return frame_.has_value(); }
  const Frame* operator->() const {
    return frame_ ? &*frame_ : throw Error("no segment went that way");
  }
  const Frame& operator*() const { return *operator->(); }

 private:
  std::optional<Frame> frame_;
};

// Where a client's segment went, and what it had become.
struct Fate {
  MaybeFrame to_server;
  MaybeFrame to_client;
};

class OnTheNic : public Verdicts {
 public:
  static Streams& streams() {
    static Streams shared(kernel(), nullptr);
    return shared;
  }

  static void load(const std::string& rules) {
    Verdicts::load(rules);
    streams().connections().follow(watched_ports(*kernel().rules));
    bed().advance(kDay);  // past every seat's expiry
  }
  static uint64_t count(tg_counter counter) { return bed().count("r", counter); }

  static Fate receive(const Frame& frame) {
    std::string bytes = frame.bytes();
    const uint32_t verdict = lab::run_through(kernel().xdp_program(), bytes);
    if (verdict == XDP_PASS && bytes == frame.bytes()) {
      return {.to_server = frame};
    }
    const auto changed = verdict == XDP_DROP ? MaybeFrame() : Frame::parse(bytes);
    return verdict == XDP_TX ? Fate{.to_client = changed} : Fate{.to_server = changed};
  }

  static MaybeFrame transmit(const Frame& frame) {
    std::string bytes = frame.bytes();
    return lab::run_through(streams().egress_program(), bytes) == TC_ACT_SHOT ? MaybeFrame()
                                                                              : Frame::parse(bytes);
  }
};

// Both ends, each with its own numbers. By default each receives and acknowledges all that it gets.
class Link {
 public:
  explicit Link(Frame shape = {}, bool shakes_hands = true) : client(std::move(shape)) {
    static uint16_t last_port = 0;
    client.protocol = IPPROTO_TCP;
    client.source_port = ++last_port;
    client.port = 80;
    client.seq = 0xffffffc0;  // both wrap soon
    client.ack = 0xffffff00;
    server = client.reversed();
    std::swap(server.seq, server.ack);
    if (shakes_hands) {
      Frame answer = server;
      answer.tcp_flags |= lab::kSyn;
      --answer.seq;
      OnTheNic::transmit(answer);
      send("");
    }
  }

  [[nodiscard]] Frame next(std::string payload, uint8_t flags = 0) const {
    Frame frame = client;
    frame.payload = std::move(payload);
    frame.tcp_flags |= flags;
    return frame;
  }

  // The client's next segment. Whatever of it is not acknowledged or passed on is not yet sent.
  Fate send(const std::string& payload, uint8_t flags = 0) {
    const Fate fate = OnTheNic::receive(next(payload, flags));
    if (fate.to_server && fate.to_server->seq == server.ack) {
      EXPECT_TRUE(fate.to_server->ack == server.seq ||
                  (fate.to_server->tcp_flags & lab::kAck) == 0);
      served += fate.to_server->payload;
      server.ack += length_of(*fate.to_server);
      client.seq += length_of(*fate.to_server);
    }
    if (fate.to_client && (fate.to_client->tcp_flags & lab::kReset) == 0) {
      deliver(*fate.to_client);
      client.seq = fate.to_client->ack;
    }
    return fate;
  }

  MaybeFrame respond(const std::string& payload = kOk, uint8_t flags = 0) {
    Frame frame = server;
    frame.payload = payload;
    frame.tcp_flags |= flags;
    MaybeFrame sent = OnTheNic::transmit(frame);
    if (sent) {
      server.seq += length_of(frame);
      EXPECT_EQ(sent->ack, client.seq);
      deliver(*sent);
    }
    return sent;
  }

  // The status of the answer to a request in one segment, which the server gives if it gets it.
  std::string ask(const std::string& request = get("/")) {
    received.clear();
    if (const Fate fate = send(request); fate.to_server && !fate.to_server->payload.empty()) {
      respond();
    }
    return received.empty() ? "nothing" : received.substr(9, 3);
  }

  static constexpr const char* kOk = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
  Frame client;
  Frame server;
  std::string served;
  std::string received;

 private:
  static uint32_t length_of(const Frame& frame) {
    return static_cast<uint32_t>(frame.payload.size()) + (frame.tcp_flags & lab::kFin);
  }

  void deliver(const Frame& frame) {
    EXPECT_EQ(frame.seq, client.ack);
    received += frame.payload;
    client.ack += length_of(frame);
  }
};

inline bool is_reset(const MaybeFrame& frame) {
  return frame && (frame->tcp_flags & lab::kReset) != 0;
}

}  // namespace tollgate
