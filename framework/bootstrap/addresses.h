/* One device's addresses of its peers: given up front, or fetched from the launcher's store on first use. */
#ifndef CP_BOOTSTRAP_ADDRESSES_H
#define CP_BOOTSTRAP_ADDRESSES_H

#include "bootstrap/exchange.h"

typedef struct cp_addresses cp_addresses;

/* The key under which a rank published the address that this rank needs. */
typedef uint64_t cp_address_key_fn(void *arg, int rank);

cp_status cp_addresses_create(const cp_exchange *exchange, cp_address_key_fn *key_of, void *arg,
                              cp_addresses **addresses);

/* Takes NULL. */
void cp_addresses_destroy(cp_addresses *addresses);

/* Before cp_addresses_enlist only. */
cp_status cp_addresses_set(cp_addresses *addresses, int rank, cp_bytes address);

/* Between these two calls, cp_addresses_get never waits for a fence. The price is that a fence that would block it
 * first fetches every address that is still missing. */
void cp_addresses_enlist(cp_addresses *addresses);
void cp_addresses_retire(cp_addresses *addresses);

/* Appends another rank's address to `address`. From any thread. */
cp_status cp_addresses_get(cp_addresses *addresses, int rank, cp_writer *address);

/* Fetches what the enlisted ones of all jobs lack. */
cp_status cp_addresses_fetch_all(const cp_patience *patience);

#endif
