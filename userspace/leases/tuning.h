// The protocol's constants. tests/sim shows what changing one does to accuracy and to load.
#pragma once

#include "base/time.h"

namespace tollgate::tuning {

// The leases of all hosts together cover about this long.
constexpr Nanos kLeaseSpan = 100 * kMillisecond;
// No lease is given that would start later than this.
constexpr Nanos kLongestWait = kSecond;
// How early a lease of one token starts, in tokens.
constexpr double kLeadPerHost = 0.2;
constexpr double kLongLeadPerHost = 0.3;
// Use is reported within this, however small.
constexpr Nanos kReportEvery = 200 * kMillisecond;
constexpr Nanos kReportOneAfter = 900 * kMillisecond;
constexpr Nanos kCloseIdleAfter = 2 * kSecond;
constexpr Nanos kAnnounceEvery = 5 * kSecond;
constexpr Nanos kRetryAfter = 200 * kMillisecond;

// Long enough for a SYN to be sent again, which Linux does after a second.
constexpr Nanos kStrictLeaseLasts = 1500 * kMillisecond;

constexpr Nanos kHeartbeatEvery = 200 * kMillisecond;
constexpr Nanos kFailingAfter = 750 * kMillisecond;

// How long the data plane believes the controller's last word.
constexpr Nanos kHeartbeatLasts = 5 * kSecond;
constexpr Nanos kLeasesBindFor = 500 * kMillisecond;

}  // namespace tollgate::tuning
