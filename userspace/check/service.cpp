#include "check/service.h"

#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <latch>
#include <thread>

#include "check/clerk.h"
#include "http/server.h"

namespace tollgate {
namespace {

constexpr size_t kMaxBodyBytes = 65536;

// As many as the limit on descriptors leaves, once it has been raised as far as it goes.
size_t most_connections() {
  constexpr size_t kMost = 20'000;
  constexpr size_t kKeptForTheDaemon = 700;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(kMost,
                          limit.rlim_max - std::min<size_t>(kKeptForTheDaemon, limit.rlim_max / 2));
}

}  // namespace

struct CheckService::Worker {
  std::optional<Clerk> clerk;
  asio::io_context io{1};
  std::jthread thread;
};

CheckService::CheckService(const Endpoint& endpoint, size_t threads) {
  std::vector<Station> stations;
  while (workers_.size() < threads) {
    Worker& worker = *workers_.emplace_back(std::make_unique<Worker>());
    stations.push_back(
        {worker.io, [&worker](Request& request) { return worker.clerk->serve(request); }});
  }
  serve_http(endpoint, {kMaxBodyBytes, most_connections()}, std::move(stations));
}

// The first loop holds a socket of another's, in the accept that is under way.
CheckService::~CheckService() {
  for (const auto& worker : workers_) {
    worker->io.stop();
    worker->thread = {};
  }
  for (auto& worker : workers_) {
    worker.reset();
  }
}

void CheckService::start(const std::shared_ptr<const SharedTables>& tables,
                         const std::shared_ptr<const Edition>& edition) {
  for (const auto& worker : workers_) {
    worker->clerk.emplace(tables).use(edition);
    worker->thread = std::jthread([&io = worker->io] { io.run(); });
  }
}

void CheckService::use(const std::shared_ptr<const Edition>& edition) {
  std::latch taken(std::ssize(workers_));
  for (const auto& worker : workers_) {
    asio::post(worker->io, [&] {
      worker->clerk->use(edition);
      taken.count_down();
    });
  }
  taken.wait();
}

}  // namespace tollgate
