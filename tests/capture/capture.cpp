#include "capture/capture.h"

#include <pcap/pcap.h>

#include <array>

#include "base/handles.h"

namespace tollgate::lab {

std::vector<std::string> read_capture(const std::string& path) {
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  const Owned<pcap_t, pcap_close> capture(pcap_open_offline(path.c_str(), error.data()));
  if (!capture) {
    throw Error("cannot read {}: {}", path, error.data());
  }
  std::vector<std::string> frames;
  pcap_pkthdr header{};
  while (const auto* data = reinterpret_cast<const char*>(pcap_next(capture.get(), &header))) {
    frames.emplace_back(data, header.caplen);
  }
  return frames;
}

}  // namespace tollgate::lab
