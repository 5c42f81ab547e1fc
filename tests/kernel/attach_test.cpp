#include <bpf/libbpf.h>
#include <linux/if_link.h>

#include "kernel/egress.h"
#include "kernel/hooks.h"
#include "kernel/libbpf_calls.h"
#include "kernel/verdicts.h"
#include "lab/process.h"
#include "lab/references.h"
#include "lab/traffic.h"

namespace tollgate {
namespace {

class Attach : public Verdicts {
 protected:
  Attach() {
    pins.create();
    load(one_rule("limit: 3/day"));
  }
  ~Attach() override { pins.remove_all(); }

  Attachment attach(const lab::Machine& machine, const std::string& interface,
                    XdpMode mode = XdpMode::kAuto) {
    const lab::Inside inside(machine.netns);
    return Hooks(pins, kernel(), {interface}, mode, {}).attachments().at(0);
  }

  static uint64_t delivered_of_ten(const lab::Machine& machine) {
    lab::Traffic traffic({&machine}, 53);
    auto& client = traffic.add_client(0);
    bed().advance(kDay);
    traffic.send(client, 10);
    return client.delivered;
  }

  // Moves eth0's address to an interface on top of it.
  static void stack(const lab::Machine& machine, const std::string& kind) {
    machine.run(
        fmt::format("ip address flush eth0; ip link set eth0 down; ip link add upper type {}; ip "
                    "link set eth0 master upper;"
                    "ip link set eth0 up; ip link set upper up; ip address add {}/24 dev upper; ip "
                    "route add 198.18.0.0/15 via {}",
                    kind, machine.address, machine.gateway));
  }

  Pins pins{lab::scratch_dir()};
};

TEST_F(Attach, NativelyAndInAForcedMode) {
  const lab::Machine machine;
  EXPECT_EQ(attach(machine, "eth0").mode, XdpMode::kNative);
  EXPECT_EQ(delivered_of_ten(machine), 3);
  EXPECT_EQ(attach(machine, "eth0", XdpMode::kGeneric).why_generic, "--xdp-mode asked for it");
  EXPECT_THAT(machine.run("ip link show eth0"), HasSubstr("xdpgeneric"));
  EXPECT_EQ(delivered_of_ten(machine), 3);
}

TEST_F(Attach, WithJumboFrames) {
  const lab::Machine machine("mtu 9000", "mtu 9000");
  const Attachment attachment = attach(machine, "eth0");
  EXPECT_EQ(attachment.mode == XdpMode::kNative, attachment.why_generic.empty());
  bed().install(one_rule("count: bytes, limit: 18KB/day"));
  const Fd client = lab::bound_socket(SOCK_DGRAM, machine.gateway, 0);
  const lab::Inside inside(machine.netns);
  const Fd server = lab::bound_socket(SOCK_DGRAM, machine.address, 53);
  const std::string payload(9000 - 28, 'x');
  for (const bool fits : {true, true, false}) {
    lab::send_to(client, {machine.address, 53}, payload);
    EXPECT_EQ(lab::receive_within(fits ? 5000 : 50, server), fits ? payload : "");
  }
}

TEST_F(Attach, WithTooManyQueuesFallsBackAndGivesTheDriversReason) {
  const lab::Machine machine("numtxqueues 4 numrxqueues 4", "numtxqueues 1 numrxqueues 1");
  const Attachment attachment = attach(machine, "eth0");
  EXPECT_EQ(attachment.mode, XdpMode::kGeneric);
  EXPECT_THAT(attachment.why_generic, HasSubstr("queues"));
  EXPECT_EQ(delivered_of_ten(machine), 3);
  EXPECT_THAT(error_of([&] { attach(machine, "eth0", XdpMode::kNative); }), HasSubstr("queues"));
  EXPECT_EQ(delivered_of_ten(machine), 3) << "a mode that fails leaves the old one";
}

TEST_F(Attach, WithoutDriverSupport) {
  const lab::Machine machine;
  stack(machine, "bridge");
  EXPECT_THAT(attach(machine, "upper").why_generic,
              HasSubstr("does not support XDP in native mode"));
  EXPECT_EQ(delivered_of_ten(machine), 3);
}

TEST_F(Attach, ToABond) {
  for (const auto& [kind, mode] : {std::pair("bond mode active-backup", XdpMode::kNative),
                                   std::pair("bond mode broadcast", XdpMode::kGeneric)}) {
    const lab::Machine machine;
    const std::string error = error_of([&] { stack(machine, kind); });
    if (error.find("Unknown device type") != std::string::npos &&
        ::secure_getenv("TOLLGATE_EMULATED") == nullptr) {
      GTEST_SKIP() << "this kernel has no bonding; the test runs on Debian's kernels under qemu";
    }
    ASSERT_EQ(error, "");
    const Attachment attachment = attach(machine, "upper");
    EXPECT_EQ(attachment.mode, mode) << attachment.why_generic;
    EXPECT_EQ(attachment.why_generic.empty(), mode == XdpMode::kNative);
    EXPECT_EQ(delivered_of_ten(machine), 3) << kind;
  }
}

TEST_F(Attach, AnotherProgramIsLeftInPlaceAndNamed) {
  const lab::References references;
  const int neighbour = references.program("pass_all");
  for (const uint32_t flags : {XDP_FLAGS_SKB_MODE, XDP_FLAGS_DRV_MODE}) {
    const lab::Machine machine;
    const lab::Inside inside(machine.netns);
    const int index = interface_index("eth0");
    ASSERT_EQ(bpf_xdp_attach(index, neighbour, flags, nullptr), 0);
    EXPECT_THAT(error_of([&] { attach(machine, "eth0"); }), HasSubstr("\"pass_all\""));
    uint32_t id = 0;
    bpf_xdp_query_id(index, 0, &id);
    EXPECT_EQ(id, info_of<bpf_prog_info>(neighbour).id);
  }
}

TEST_F(Attach, EgressLeavesOtherFiltersRunningAndIsPutBack) {
  const lab::References references;
  const lab::Machine machine;
  const lab::Inside inside(machine.netns);
  Options<bpf_tc_hook> hook;
  hook.ifindex = interface_index("eth0");
  hook.attach_point = BPF_TC_EGRESS;
  Options<bpf_tc_opts> other;
  other.prog_fd = references.program("count_sent");
  other.priority = 1;
  ASSERT_EQ(bpf_tc_hook_create(&hook), 0);
  ASSERT_EQ(bpf_tc_attach(&hook, &other), 0);
  const auto other_filter_runs = [&] {
    const uint64_t before = references.passed();
    lab::send_to(lab::bound_socket(SOCK_DGRAM, machine.address, 0), {machine.gateway, 9}, "x");
    return lab::eventually([&] { return references.passed() > before; });
  };
  Hooks hooks(pins, kernel(), {"eth0"}, XdpMode::kAuto, {});
  hooks.follow(parse_rules(one_rule("match: {port: any}, limit: 1/s"), "rules.yaml"));
  EXPECT_TRUE(other_filter_runs());
  remove_egress(hook.ifindex, Egress::kFlows);
  hooks.look_after();
  EXPECT_FALSE(ensure_egress(hook.ifindex, Egress::kFlows, kernel().egress_program()));
  Hooks::remove_all(pins);
  EXPECT_TRUE(other_filter_runs());
  EXPECT_THAT(machine.run("ip link show eth0"), Not(HasSubstr("xdp")));
  EXPECT_TRUE(ensure_egress(hook.ifindex, Egress::kFlows, kernel().egress_program()))
      << "it was removed";
}

TEST_F(Attach, AgainWhenTheInterfaceIsMadeAnew) {
  const lab::Machine machine;
  const lab::Inside inside(machine.netns);
  machine.run("ip link add spare type veth");
  Hooks hooks(pins, kernel(), {"spare"}, XdpMode::kAuto, {});
  machine.run("ip link delete spare");
  hooks.look_after();
  EXPECT_THAT(hooks.attachments()[0].error, HasSubstr("no interface"));
  machine.run("ip link add spare type veth");
  hooks.look_after();
  EXPECT_EQ(hooks.attachments()[0].error, "");
  EXPECT_THAT(machine.run("ip link show spare"), HasSubstr("xdp"));
}

}  // namespace
}  // namespace tollgate
