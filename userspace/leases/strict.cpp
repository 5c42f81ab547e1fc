// The controller's side of strict rules. Their tokens are held in the store from the grant until
// they are reported or the lease ends, so the fleet never has more than one bucket's worth to
// spend.

#include <algorithm>
#include <cmath>

#include "leases/controller.h"
#include "leases/tuning.h"

namespace tollgate {

using namespace tuning;

bool Controller::has_strict_news(uint32_t index, const AccountView& account, Nanos now) {
  const Ledger& ledger = ledgers_[index];
  const bool leased = ledger.strict_lease != 0;
  // A lease too small for a packet of many bytes is as good as spent.
  const bool too_small = account.meter().cost_per_byte != 0 && account.was_refused();
  if (leased && (account.balance() < account.to_units(account.cost()) || too_small)) {
    return true;
  }
  if ((leased || account.was_refused()) && now < ledger.hold_until) {
    schedule(index, ledger.hold_until);
    return false;
  }
  return leased || account.was_refused();
}

void Controller::prepare_strictly(Report& report, AccountView& account) {
  Ledger& ledger = ledgers_[report.account];
  account.take_refused();
  account.set_mode(TG_ON_CREDIT);
  const double left = account.to_tokens(account.take_balance());
  const double used = std::exchange(ledger.lease, 0) - left;
  // A steady client gets tokens ahead of its need, but only what the limit can spare each host.
  const double spare =
      std::min(account.rate() * to_seconds(kStrictLeaseLasts), account.burst() / 2) / hosts_;
  const double ahead =
      std::floor(std::clamp(2 * used, 0.0, spare) / account.cost()) * account.cost();
  ledger.credit = 0;
  report.used = -left;
  report.want =
      std::min(std::max(account.to_tokens(account.take_wanted()), ahead), account.burst());
  report.ended_lease = std::exchange(ledger.strict_lease, 0);
  report.new_lease = static_cast<uint32_t>(random_()) | 1U;
}

void Controller::retry_strictly(const Report& report, AccountView& account) {
  Ledger& ledger = ledgers_[report.account];
  ledger.strict_lease = report.ended_lease;
  ledger.lease = -report.used;
  account.add_balance(account.to_units(-report.used));
  account.add_wanted(account.to_units(report.want));
}

void Controller::settle_strictly(const Report& report, const Answer& answer, AccountView& account,
                                 Nanos now) {
  Ledger& ledger = ledgers_[report.account];
  account.expect_token_at(answer.granted > 0 ? 0 : now + from_seconds(answer.wait));
  if (answer.granted > 0) {
    ledger.strict_lease = report.new_lease;
    ledger.hold_until = report.made_at + kStrictLeaseLasts;
    account.end_lease_at(ledger.hold_until);
    account.add_balance(account.to_units(answer.granted));
  } else {
    // Tokens that another host holds may come back sooner than any are minted.
    ledger.hold_until = now + std::clamp(from_seconds(answer.wait), kLeaseSpan / 10, kRetryAfter);
  }
  schedule(report.account, now);
}

}  // namespace tollgate
