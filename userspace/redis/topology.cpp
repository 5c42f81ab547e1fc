#include "redis/topology.h"

#include <algorithm>
#include <boost/crc.hpp>

#include "base/error.h"
#include "base/text.h"

namespace tollgate {
namespace {

constexpr uint16_t kLastSlot = 16383;

Topology single_server(const Endpoint& master) { return {false, {{0, kLastSlot, master}}, {}}; }

}  // namespace

const Endpoint* Topology::master_of(uint16_t slot) const {
  const auto found = std::ranges::find_if(
      ranges, [&](const Range& range) { return range.first <= slot && slot <= range.last; });
  return found == ranges.end() ? nullptr : &found->master;
}

uint16_t slot_of(std::string_view hash_tag) {
  boost::crc_xmodem_t crc;
  crc.process_bytes(hash_tag.data(), hash_tag.size());
  return crc.checksum() & kLastSlot;
}

Topology read_cluster_slots(const Reply& reply, const Endpoint& asked) {
  constexpr size_t kFirstServer = 2;
  const auto endpoint_of = [&](const Reply& server) {
    const std::string_view host = server.at(0).is_nil() ? "" : server.at(0).text();
    return Endpoint{host.empty() ? asked.host : std::string(host),
                    static_cast<uint16_t>(server.at(1).integer())};
  };
  Topology topology{.is_cluster = true};
  for (size_t i = 0; i < reply.size(); ++i) {
    const Reply range = reply.at(i);
    topology.ranges.push_back({static_cast<uint16_t>(range.at(0).integer()),
                               static_cast<uint16_t>(range.at(1).integer()),
                               endpoint_of(range.at(kFirstServer))});
    for (size_t server = kFirstServer; server < range.size(); ++server) {
      if (const Endpoint member = endpoint_of(range.at(server));
          std::ranges::count(topology.members, member) == 0) {
        topology.members.push_back(member);
      }
    }
  }
  if (topology.ranges.empty()) {
    throw Error("the Cluster has no slots assigned");
  }
  return topology;
}

Endpoint read_redirect(std::string_view error, const Endpoint& asked) {
  Endpoint target = parse_endpoint(error.substr(error.rfind(' ') + 1));
  return target.host.empty() ? Endpoint{asked.host, target.port} : target;
}

Task<Topology> discover(const Connector& connector, Endpoint informant) {
  const RedisUrl& url = connector.url();
  if (!url.sentinel_master.empty()) {
    const auto sentinel = co_await connector.connect(informant, url.sentinel_login);
    const Reply master =
        co_await sentinel->call({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", url.sentinel_master});
    if (master.is_nil()) {
      throw Error("the sentinel knows no master named {}", quote(url.sentinel_master));
    }
    co_return single_server(
        parse_endpoint(fmt::format("[{}]:{}", master.at(0).text(), master.at(1).text())));
  }
  const auto server = co_await connector.connect(informant);
  const Reply slots = co_await server->call({"CLUSTER", "SLOTS"});
  // One server says that Cluster support is off; a hosted one may hide or forbid the command.
  if ((slots.error().starts_with("ERR") && !slots.error().starts_with("ERR max number")) ||
      slots.error().starts_with("NOPERM")) {
    co_return single_server(informant);
  }
  co_return read_cluster_slots(slots, informant);
}

}  // namespace tollgate
