#include "window/claims.h"

/* A claim whose ticket is being drawn comes before all others, so none passes it by mistake. */
enum { DRAWING = 1, FIRST_TICKET = 2 };

static uint64_t ticket_of(cp_claim claim)
{
    return claim >> CP_CLAIM_BITS;
}

static unsigned seats_in_use(cp_claims *claims)
{
    return (unsigned)cp_min(CP_OWNER_SEAT + 1 + (size_t)atomic_load(&claims->guests), CP_SEATS);
}

static int rank_in(cp_seat *seat)
{
    return atomic_load_explicit(&seat->rank, memory_order_relaxed);
}

void cp_claims_init(cp_claims *claims, int owner)
{
    for (unsigned i = 0; i <= CP_OWNER_SEAT; i++)
        atomic_store_explicit(&claims->seats[i].rank, owner, memory_order_relaxed);
}

cp_seat *cp_claims_take_seat(cp_claims *claims, int rank, bool sends_records)
{
    const size_t index = CP_OWNER_SEAT + 1 + (size_t)atomic_fetch_add(&claims->guests, 1);
    if (index >= CP_SEATS)
        return nullptr;
    atomic_store_explicit(&claims->seats[index].rank, rank, memory_order_relaxed);
    atomic_store(&claims->seats[index].sends_records, sends_records);
    return &claims->seats[index];
}

void cp_claims_settle(cp_claims *claims, int rank, cp_device *device)
{
    const unsigned count = seats_in_use(claims);
    for (unsigned i = CP_OWNER_SEAT + 1; i < count; i++) {
        cp_seat *seat = &claims->seats[i];
        if (atomic_load(&seat->sends_records) && rank_in(seat) == rank) {
            atomic_store(&seat->sends_records, false);
            cp_claims_wake(claims, seat, device);
        }
    }
}

cp_claim cp_claims_draw(cp_claims *claims, cp_seat *seat, bool exclusive)
{
    const cp_claim mode = exclusive ? CP_CLAIM_EXCLUSIVE : 0;
    if (seat)
        atomic_store_explicit(&seat->claim, (cp_claim)DRAWING << CP_CLAIM_BITS | mode, memory_order_release);
    /* Whoever draws later sees the store above, or what follows it. */
    const cp_claim claim = (FIRST_TICKET + atomic_fetch_add(&claims->tickets, 1)) << CP_CLAIM_BITS | mode;
    if (seat)
        atomic_store_explicit(&seat->claim, claim, memory_order_release);
    return claim;
}

void cp_claims_abandon(cp_claims *claims, cp_claim claim)
{
    cp_claim last = atomic_load(&claims->abandoned);
    while ((claim & CP_CLAIM_EXCLUSIVE) && ticket_of(last) < ticket_of(claim) &&
           !atomic_compare_exchange_weak(&claims->abandoned, &last, claim | CP_CLAIM_HELD))
        continue;
}

static CP_NOINLINE bool clear_if_failed(cp_claims *claims, cp_seat *seat, cp_claim claim, cp_device *device)
{
    const int rank = rank_in(seat);
    if (rank < 0 || rank >= device->size || cp_peer_ready(cp_channel_peer(device->channel, rank)) == CP_OK)
        return false;
    if ((claim & CP_CLAIM_HELD) && atomic_load(&seat->sends_records))
        return false;
    if (claim & CP_CLAIM_HELD)
        cp_claims_abandon(claims, claim);
    return atomic_compare_exchange_strong(&seat->claim, &claim, 0) || !claim;
}

/* Without a device it clears nothing, and so makes no call. */
CP_HOT_INLINE bool is_first(cp_claims *claims, cp_claim claim, cp_device *device)
{
    uint64_t joins;
    do {
        joins = atomic_load(&claims->joins);
        const unsigned count = seats_in_use(claims);
        for (unsigned i = 0; i < count; i++) {
            const cp_claim other = atomic_load(&claims->seats[i].claim);
            if (other && ticket_of(other) < ticket_of(claim) && ((other | claim) & CP_CLAIM_EXCLUSIVE) &&
                (!device || !clear_if_failed(claims, &claims->seats[i], other, device)))
                return false;
        }
        /* A reader may have joined from a seat already passed, just before the one that it joined let go. */
    } while (atomic_load(&claims->joins) != joins);
    return true;
}

static CP_NOINLINE bool is_first_among_the_living(cp_claims *claims, cp_claim claim, cp_device *device)
{
    return is_first(claims, claim, device);
}

bool cp_claims_grant(cp_claims *claims, cp_claim claim, cp_device *device)
{
    return is_first(claims, claim, nullptr) || is_first_among_the_living(claims, claim, device);
}

cp_claim cp_claims_join(cp_claims *claims, cp_seat *seat, cp_claim claim, uint64_t attempt)
{
    cp_seat *earliest = nullptr;
    cp_claim lowest = claim;
    const unsigned count = seats_in_use(claims);
    for (unsigned i = 0; i < count; i++) {
        const cp_claim other = atomic_load(&claims->seats[i].claim) & ~(cp_claim)CP_CLAIM_HELD;
        if (!(other & (CP_CLAIM_EXCLUSIVE | CP_CLAIM_TENTATIVE)) && ticket_of(other) >= FIRST_TICKET &&
            other < lowest) {
            earliest = &claims->seats[i];
            lowest = other;
        }
    }
    const cp_claim joined = lowest + CP_CLAIM_ONE_JOIN;
    const unsigned earlier_joins = lowest % (1U << CP_CLAIM_BITS) / CP_CLAIM_ONE_JOIN;
    if (!earliest || ticket_of(joined) >= ticket_of(claim) || !(attempt >> earlier_joins))
        return claim;
    if (earliest == seat)
        return joined;
    /* Nobody may join this claim in turn until the one that it joins is known to have outlasted the store. */
    const cp_claim before = atomic_exchange(&seat->claim, joined | CP_CLAIM_TENTATIVE);
    atomic_fetch_add(&claims->joins, 1);
    const bool outlasted = (atomic_load(&earliest->claim) & ~(cp_claim)CP_CLAIM_HELD) == lowest;
    atomic_store(&seat->claim, outlasted ? joined : before);
    return outlasted ? joined : claim;
}

static bool is_waiting(cp_seat *seat)
{
    const cp_claim claim = atomic_load(&seat->claim);
    return claim && !(claim & CP_CLAIM_HELD);
}

static CP_NOINLINE void wake_from(cp_seat *seat, const cp_seat *end, const cp_seat *own, cp_device *device)
{
    for (; seat < end; seat++)
        if (is_waiting(seat) && seat != own && rank_in(seat) >= 0 && rank_in(seat) < device->size)
            cp_peer_notify(cp_channel_peer(device->channel, rank_in(seat)));
}

void cp_claims_wake(cp_claims *claims, const cp_seat *own, cp_device *device)
{
    cp_seat *seat = claims->seats;
    const cp_seat *end = seat + seats_in_use(claims);
    while (seat < end && CP_LIKELY(!is_waiting(seat)))
        seat++;
    if (seat < end)
        wake_from(seat, end, own, device);
}

cp_claim cp_claims_held_by(cp_claims *claims, int rank)
{
    const unsigned count = seats_in_use(claims);
    for (unsigned i = CP_OWNER_SEAT; i < count; i++) {
        const cp_claim claim = atomic_load(&claims->seats[i].claim);
        if ((claim & CP_CLAIM_HELD) && rank_in(&claims->seats[i]) == rank)
            return claim;
    }
    return 0;
}
