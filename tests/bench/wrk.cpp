#include "bench/wrk.h"

#include <sstream>

#include "base/files.h"

namespace tollgate::bench {
namespace {

// The long head has a browser's kind of fields, with the key among the first.
constexpr const char* kScript = R"(
local keys, size, in_order, path, sent, before, after = 1, 0, false, "", 0, "", ""
function init(arguments)
  keys, size, in_order, path = tonumber(arguments[1]), tonumber(arguments[2]), arguments[3] == "1", arguments[4]
  math.randomseed(os.time())
  before = "GET " .. path .. " HTTP/1.1\r\nHost: api.example.com\r\nX-API-Key: key-"
  after = "\r\n"
  local names = {"User-Agent", "Accept", "Accept-Language", "Accept-Encoding", "Referer", "Sec-Fetch-Mode",
                 "Cache-Control", "Origin", "Traceparent", "X-Request-Id", "X-Client-Version", "Priority"}
  for i = 1, size > 0 and #names or 0 do after = after .. names[i] .. ": " .. string.rep("v", 20 + 5 * i) .. "\r\n" end
  if size > 0 then after = after .. "Cookie: " .. string.rep("c", size - #before - #after - 20) .. "\r\n" end
  if arguments[5] == "1" then
    before, after = "GET " .. path .. " HTTP/1.1\r\nHost: api.example.com" .. after .. "X-API-Key: key-", "\r\n"
  end
  after = after .. "\r\n"
end
function request()
  sent = sent + 1
  if in_order and sent > keys + 1000 then os.exit(0) end
  return before .. (10000000 + (in_order and sent % keys or math.random(keys) - 1)) .. after
end
function done(summary)
  local errors = summary.errors
  io.write("\nresult ", summary.requests, " ", errors.status, " ", 
           errors.connect + errors.read + errors.write + errors.timeout, "\n")
end
)";

}  // namespace

Run run_wrk(const std::string& url, const Workload& workload, bool each_key_once) {
  static const std::filesystem::path script = [] {
    std::filesystem::path file = lab::scratch_dir() / "load.lua";
    replace_file(file, kScript);
    return file;
  }();
  const lab::Outcome outcome =
      lab::run({"wrk", "-t1", "-c64", each_key_once ? "-d120s" : "-d1s", "-s", script, url, "--",
                std::to_string(workload.keys), std::to_string(workload.head_bytes),
                each_key_once ? "1" : "0", workload.path, workload.key_is_last ? "1" : "0"});
  Run run;
  double errors = 0;
  const size_t result = outcome.out.find("\nresult ");
  if (result != std::string::npos) {
    std::istringstream(outcome.out.substr(result + 8)) >> run.requests >> run.refused >> errors;
  }
  if (outcome.code != 0 || errors > 0 || (result == std::string::npos) != each_key_once) {
    throw Error("wrk failed on {}: {}{}", url, outcome.out, outcome.err);
  }
  return run;
}

double cost_per_request(const Sides& sides, const std::string& url, const Workload& workload,
                        bool refused) {
  const Nanos before = sides.server_time();
  const Run run = run_wrk(url, workload);
  const auto spent = static_cast<double>(sides.server_time() - before);
  if (std::abs(run.refused / run.requests - (refused ? 1 : 0)) > 0.02) {
    throw Error("{} refused {} of {} requests", url, run.refused, run.requests);
  }
  return spent / kMicrosecond / run.requests;
}

}  // namespace tollgate::bench
