// The check service: its threads, and its socket.
#pragma once

#include <memory>
#include <vector>

#include "base/endpoint.h"
#include "check/edition.h"
#include "plane/commons.h"

namespace tollgate {

class CheckService {
 public:
  // Binds now, and answers from `start` on.
  CheckService(const Endpoint& endpoint, size_t threads);
  ~CheckService();

  void start(const std::shared_ptr<const SharedTables>& tables,
             const std::shared_ptr<const Edition>& edition);
  // Returns once every thread has it, so that no later request meets the old rules.
  void use(const std::shared_ptr<const Edition>& edition);

 private:
  struct Worker;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace tollgate
