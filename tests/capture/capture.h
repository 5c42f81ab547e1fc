#pragma once

#include <string>
#include <vector>

namespace tollgate::lab {

// The frames of a pcap file. libpcap's headers clash with the kernel's, so it stays in here.
std::vector<std::string> read_capture(const std::string& path);

}  // namespace tollgate::lab
