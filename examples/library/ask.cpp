// Asks a running daemon about a key a number of times.
// Usage: ask STATE_DIR RULE KEY COUNT

#include <iostream>
#include <tollgate/limiter.hpp>

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: ask STATE_DIR RULE KEY COUNT\n";
    return 2;
  }
  const tollgate::Limiter limiter = tollgate::Limiter::attach(argv[1]);
  for (long left = std::stol(argv[4]); left > 0; --left) {
    const tollgate::Decision decision = limiter.allow(argv[3], argv[2]);
    if (decision.reason == tollgate::Reason::kUnknownRule) {
      std::cout << "allowed, since no daemon has such a rule\n";
    } else if (decision.allowed) {
      std::cout << "allowed, " << decision.remaining << " left\n";
    } else {
      std::cout << "refused for "
                << std::chrono::ceil<std::chrono::seconds>(decision.retry_after).count() << " s\n";
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "ask: " << error.what() << '\n';
  return 1;
}
