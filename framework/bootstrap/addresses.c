#include "bootstrap/addresses.h"

#include "bootstrap/store.h"
#include "util/base.h"
#include "util/error.h"
#include "util/list.h"

#include <pthread.h>
#include <stdlib.h>

enum { PAGE_RANKS = 256 };

struct cp_addresses {
    const cp_exchange *exchange;
    cp_address_key_fn *key_of;
    void *arg;

    /* Under incomplete_lock. */
    cp_node node;
    bool enlisted;
    int next_to_fetch;

    pthread_mutex_t lock;
    cp_writer storage;
    uint32_t newest; /* Position of the address stored last. */
    /* For each rank, its position: the offset in storage plus one, or 0 while unknown. A page is made on first use. */
    uint32_t *pages[];
};

static pthread_mutex_t incomplete_lock = PTHREAD_MUTEX_INITIALIZER;
static cp_list incomplete;

static size_t page_count(const cp_exchange *exchange)
{
    return ((size_t)exchange->size + PAGE_RANKS - 1) / PAGE_RANKS;
}

static uint32_t position_of(const cp_addresses *addresses, int rank)
{
    const uint32_t *page = addresses->pages[rank / PAGE_RANKS];
    return page ? page[rank % PAGE_RANKS] : 0;
}

cp_status cp_addresses_create(const cp_exchange *exchange, cp_address_key_fn *key_of, void *arg,
                              cp_addresses **addresses)
{
    cp_addresses *made = calloc(1, sizeof *made + page_count(exchange) * sizeof made->pages[0]);
    if (!made)
        return cp_fail_memory("the peers' addresses");
    made->exchange = exchange;
    made->key_of = key_of;
    made->arg = arg;
    pthread_mutex_init(&made->lock, nullptr);
    *addresses = made;
    return CP_OK;
}

void cp_addresses_destroy(cp_addresses *addresses)
{
    if (!addresses)
        return;
    cp_addresses_retire(addresses);
    pthread_mutex_destroy(&addresses->lock);
    cp_writer_free(&addresses->storage);
    for (size_t i = 0; i < page_count(addresses->exchange); i++)
        free(addresses->pages[i]);
    free(addresses);
}

static cp_bytes stored_at(const cp_addresses *addresses, uint32_t position)
{
    cp_reader reader = {.rest = {addresses->storage.data + position - 1, addresses->storage.size - (position - 1)}};
    return cp_read_sized(&reader);
}

static bool repeats_newest(const cp_addresses *addresses, cp_bytes address)
{
    if (!addresses->newest)
        return false;
    const cp_bytes newest = stored_at(addresses, addresses->newest);
    return newest.size == address.size && (!address.size || !memcmp(newest.data, address.data, address.size));
}

cp_status cp_addresses_set(cp_addresses *addresses, int rank, cp_bytes address)
{
    uint32_t **page = &addresses->pages[rank / PAGE_RANKS];
    if (!*page && !(*page = calloc(PAGE_RANKS, sizeof **page)))
        return cp_fail_memory("the peers' addresses");
    if (!repeats_newest(addresses, address)) {
        const size_t offset = addresses->storage.size;
        cp_write_sized(&addresses->storage, address);
        if (addresses->storage.failed || offset >= UINT32_MAX) {
            addresses->storage.failed = false;
            addresses->storage.size = offset;
            return cp_fail_memory("the peers' addresses");
        }
        addresses->newest = (uint32_t)offset + 1;
    }
    (*page)[rank % PAGE_RANKS] = addresses->newest;
    return CP_OK;
}

static cp_status fetch(cp_addresses *addresses, int rank)
{
    const cp_exchange *exchange = addresses->exchange;
    cp_writer address = {};
    cp_status status =
        exchange->store->get(rank, addresses->key_of(addresses->arg, rank), &address, exchange->patience.timeout);
    if (status == CP_OK)
        status = cp_addresses_set(addresses, rank, cp_written(&address));
    cp_writer_free(&address);
    return status;
}

cp_status cp_addresses_get(cp_addresses *addresses, int rank, cp_writer *address)
{
    pthread_mutex_lock(&addresses->lock);
    const cp_status status = position_of(addresses, rank) ? CP_OK : fetch(addresses, rank);
    if (status == CP_OK) {
        const cp_bytes stored = stored_at(addresses, position_of(addresses, rank));
        cp_write_raw(address, stored.data, stored.size);
    }
    pthread_mutex_unlock(&addresses->lock);
    return status < 0 ? status : cp_writer_status(address);
}

void cp_addresses_enlist(cp_addresses *addresses)
{
    if (!addresses->exchange->store)
        return;
    pthread_mutex_lock(&incomplete_lock);
    addresses->enlisted = true;
    cp_list_push(&incomplete, &addresses->node);
    pthread_mutex_unlock(&incomplete_lock);
}

static void delist(cp_addresses *addresses)
{
    if (addresses->enlisted)
        cp_list_remove(&incomplete, &addresses->node);
    addresses->enlisted = false;
}

void cp_addresses_retire(cp_addresses *addresses)
{
    pthread_mutex_lock(&incomplete_lock);
    delist(addresses);
    pthread_mutex_unlock(&incomplete_lock);
}

static cp_status fetch_next_missing(cp_addresses *addresses)
{
    const cp_exchange *exchange = addresses->exchange;
    pthread_mutex_lock(&addresses->lock);
    int rank = addresses->next_to_fetch;
    while (rank < exchange->size && (position_of(addresses, rank) || rank == exchange->rank))
        rank++;
    addresses->next_to_fetch = rank;
    cp_status status = CP_OK;
    if (rank < exchange->size)
        status = fetch(addresses, rank);
    else
        delist(addresses);
    pthread_mutex_unlock(&addresses->lock);
    return status;
}

cp_status cp_addresses_fetch_all(const cp_patience *patience)
{
    for (;;) {
        pthread_mutex_lock(&incomplete_lock);
        cp_node *first = incomplete.first;
        cp_status status = first ? fetch_next_missing(CP_CONTAINER(first, cp_addresses, node)) : CP_OK;
        pthread_mutex_unlock(&incomplete_lock);
        /* The callback may connect, so it runs with no lock held. */
        if (first && status == CP_OK)
            status = cp_patience_idle(patience);
        if (!first || status < 0)
            return status;
    }
}
