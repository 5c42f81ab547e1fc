// The little of Asio that every coroutine here needs.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/time.h"

namespace tollgate {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

template <typename T = void>
using Task = asio::awaitable<T>;

// An exception that escapes the task ends the event loop.
inline void spawn(const auto& executor, Task<> task) {
  asio::co_spawn(executor, std::move(task), [](const std::exception_ptr& error) {
    if (error) {
      std::rethrow_exception(error);
    }
  });
}

// Returns early if the timer is cancelled.
inline Task<> nap(asio::steady_timer& timer, Nanos duration) {
  ErrorCode cancelled;
  timer.expires_after(to_duration(duration));
  co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
}

inline Task<> sleep_for(Nanos duration) {
  asio::steady_timer timer(co_await asio::this_coro::executor);
  co_await nap(timer, duration);
}

// Without the source location that Boost adds to `what`.
inline std::string describe_error(const std::exception& error) {
  const auto* system = dynamic_cast<const boost::system::system_error*>(&error);
  return system != nullptr ? system->code().message() : error.what();
}

}  // namespace tollgate
