#include "lab/frame.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>

#include "kernel/libbpf_calls.h"
#include "lab/network.h"
#include "rules/network.h"

namespace tollgate::lab {
namespace {

void put(std::string& out, Address value, size_t size) {
  while (size-- > 0) {
    out += static_cast<char>(value >> (8 * size));
  }
}

bool is_ipv6(const Frame& frame) { return frame.source.find(':') != std::string::npos; }

std::string destination_of(const Frame& frame) {
  if (!frame.destination.empty()) {
    return frame.destination;
  }
  return is_ipv6(frame) ? "2001:db8:ffff::1" : "203.0.113.1";
}

void write_ipv4_checksum(char* header) {
  header[10] = header[11] = 0;
  uint32_t sum = 0;
  for (int i = 0; i < (header[0] & 15) * 4; i += 2) {
    sum += static_cast<uint8_t>(header[i]) << 8U | static_cast<uint8_t>(header[i + 1]);
  }
  sum = (sum & 0xffff) + (sum >> 16);
  sum = ~(sum + (sum >> 16));
  header[10] = static_cast<char>(sum >> 8);
  header[11] = static_cast<char>(sum);
}

// The extension headers, the transport header and the payload.
std::string body_of(const Frame& frame) {
  std::string out;
  for (size_t i = 0; i < frame.extensions.size(); ++i) {
    put(out, i + 1 < frame.extensions.size() ? frame.extensions[i + 1] : frame.protocol, 1);
    put(out, 0, 7);
  }
  if (frame.protocol == IPPROTO_ICMP || frame.protocol == IPPROTO_ICMPV6) {
    put(out, frame.icmp_type, 1);
    put(out, frame.icmp_code, 1);
    put(out, 0, 6);
    return out + frame.payload;
  }
  put(out, frame.source_port, 2);
  put(out, frame.port, 2);
  if (frame.protocol == IPPROTO_TCP) {
    put(out, 0, 8);
    put(out, 0x5000 | frame.tcp_flags, 2);
    put(out, 0, 6);
  } else {
    put(out, 8 + frame.payload.size(), 2);
    put(out, 0, 2);
  }
  return out + frame.payload;
}

std::string wrap(const Frame& frame, const std::string& body, size_t offset, bool more) {
  std::string out = std::string(kMachineMac) + std::string(ETH_ALEN, '\2');
  for (const uint16_t tag : frame.tags) {
    put(out, tag, 2);
    put(out, 7, 2);
  }
  put(out, is_ipv6(frame) ? ETH_P_IPV6 : ETH_P_IP, 2);
  const size_t start = out.size();
  const Address source = parse_network(frame.source).first;
  const Address destination = parse_network(destination_of(frame)).first;
  if (is_ipv6(frame)) {
    const bool fragmented = more || offset > 0;
    const uint8_t next = frame.extensions.empty() ? frame.protocol : frame.extensions[0];
    put(out, 0x60000000, 4);
    put(out, body.size() + (fragmented ? 8 : 0), 2);
    put(out, fragmented ? uint8_t{IPPROTO_FRAGMENT} : next, 1);
    put(out, frame.hop_limit, 1);
    put(out, source, 16);
    put(out, destination, 16);
    if (fragmented) {
      put(out, next << 8U, 2);
      put(out, offset | (more ? 1 : 0), 2);
      put(out, frame.id, 4);
    }
  } else {
    put(out, (0x45 + frame.option_bytes / 4) << 8U, 2);
    put(out, 20 + frame.option_bytes + body.size(), 2);
    put(out, frame.id, 2);
    put(out, offset / 8 | (more ? 0x2000 : 0), 2);
    put(out, frame.hop_limit, 1);
    put(out, frame.protocol, 1);
    put(out, 0, 2);
    put(out, source, 4);
    put(out, destination, 4);
    out.append(frame.option_bytes, '\1');
    write_ipv4_checksum(&out[start]);
  }
  out += body;
  out.resize(std::max<size_t>(out.size(), ETH_ZLEN));
  return out;
}

}  // namespace

std::string Frame::bytes() const { return wrap(*this, body_of(*this), 0, false); }

std::vector<std::string> Frame::fragments(size_t size) const {
  const std::string body = body_of(*this);
  std::vector<std::string> frames;
  for (size_t offset = 0; offset < body.size(); offset += size) {
    frames.push_back(wrap(*this, body.substr(offset, size), offset, offset + size < body.size()));
  }
  return frames;
}

Frame Frame::reversed() const {
  Frame other = *this;
  other.source = destination_of(*this);
  other.destination = source;
  std::swap(other.source_port, other.port);
  return other;
}

void set_ipv4_source(std::string& frame, uint32_t source) {
  for (size_t i = 0; i < 4; ++i) {
    frame[ETH_HLEN + 12 + i] = static_cast<char>(source >> (24 - 8 * i));
  }
  write_ipv4_checksum(&frame[ETH_HLEN]);
}

uint32_t test_run(int program, const std::string& frame, int repeat) {
  Options<bpf_test_run_opts> options;
  options.data_in = frame.data();
  options.data_size_in = static_cast<uint32_t>(frame.size());
  options.repeat = repeat;
  check(bpf_prog_test_run_opts(program, &options), "run the program on a frame");
  return options.retval;
}

}  // namespace tollgate::lab
