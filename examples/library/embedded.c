/* Limits with no daemon: cc embedded.c $(pkg-config --cflags --libs tollgate) */

#include <stdio.h>
#include <tollgate/tollgate.h>

int main(void) {
  char error[256];
  tollgate_limiter* limiter = tollgate_embedded("rules: [{name: api, key: bearer, limit: 2/min}]",
                                                1000, error, sizeof(error));
  if (!limiter) {
    puts(error);
    return 1;
  }
  for (int i = 0; i < 3; i++) {
    puts(tollgate_allow(limiter, "some-key", "api", 0).allowed ? "allowed" : "refused");
  }
  tollgate_close(limiter);
  return 0;
}
