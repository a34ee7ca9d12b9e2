/* The claim protocol of components/shm/ring.c. Each access to shared memory is one step.
 *
 * Checked: each published frame is delivered once, whole and in its sender's order; no two claims overlap; the search
 * for the tail always advances; and nothing gets stuck, at whatever step producer 0 dies.
 *
 * Assumed:
 * - Memory is sequentially consistent. The code orders these accesses by acquire and release.
 * - A process that is seen to be dead writes no more.
 * - Neither a producer in mid-send nor the tail hint falls behind by half of LAPS, which is 2^32 in the code.
 * - A refused send is tried again once the head has moved, which sleep.pml is about. A lost claim is tried again at
 *   once, since giving up after shm_producer_cas_attempts only puts that off.
 *
 * The names in capitals under #ifdef each break the protocol, to show that the checks can fail. */
#ifndef PRODUCERS
#define PRODUCERS 2
#endif
#ifndef FRAMES /* From each producer but the first. */
#define FRAMES 2
#endif
#ifndef FRAMES_OF_FIRST
#define FRAMES_OF_FIRST FRAMES
#endif
#define frames_of(member) ((member) == 0 -> FRAMES_OF_FIRST : FRAMES)
#ifndef SLOTS
#define SLOTS 4
#endif
#ifndef LAPS
#define LAPS 32
#endif
#define FRAME_SLOTS_MAX (SLOTS / 2)

#define UNUSED 0
#define CLAIMED 1
#define FILLED 2

#define lap_at(position) (((position) / SLOTS + 1) % LAPS)
#define make_claim(position, member, slots, state) (lap_at(position) << 7 | (member) << 5 | (slots) << 2 | (state))
#define state_of(word) ((word) & 3)
#define slots_of(word) ((word) >> 2 & 7)
#define member_of(word) ((word) >> 5 & 3)
#define lead_of(word, position) ((((word) >> 7) - lap_at(position) + LAPS + LAPS / 2) % LAPS - LAPS / 2)
#define claim_at(position) claims[(position) % SLOTS]
#define bytes_at(position, slot) bytes[(position) % SLOTS + (slot)]
#define content(member, frame) (1 + (frame) * PRODUCERS + (member))

short claims[SLOTS];
byte bytes[SLOTS + FRAME_SLOTS_MAX - 1]; /* With the overhang. */
byte ring_tail, ring_head;
bool killed;

/* For the checks alone. */
byte true_tail;
byte published[PRODUCERS];

#define LEAD lead_of(claim_at(position), position)
#ifdef FOLLOW_A_LAPPED_HINT
#define IS_LAPPED false
#else
#define IS_LAPPED (LEAD > 0)
#endif

inline find_tail()
{
    position = ring_tail;
    do
    :: d_step { LEAD < 0 -> old = claim_at(position) }; break
    :: d_step { LEAD >= 0 && !IS_LAPPED ->
           assert(slots_of(claim_at(position)) > 0); position = position + slots_of(claim_at(position)) }
    :: IS_LAPPED -> d_step { assert(ring_head > position); position = ring_head }
    od;
    skip
}

inline fill()
{
    do
    :: d_step { i < slots -> bytes_at(position, i) = content(me, published[me]); i++ }
    :: d_step { i == slots -> i = 0 }; break
    od;
    skip
}

inline publish()
{
    d_step { claim_at(position) = make_claim(position, me, slots, FILLED); published[me]++ }
}

#ifdef FORGET_THE_LAST_SLOTS
#define END (position + 1)
#else
#define END (position + slots)
#endif

#ifdef STORE_WITHOUT_COMPARING
#define IS_UNCHANGED true
#else
#define IS_UNCHANGED (claim_at(position) == old)
#endif

active [PRODUCERS] proctype producer()
{
    byte me = _pid, slots, position, ring_limit, i;
    short old;
    {
        do
        :: published[me] == frames_of(me) -> break
        :: atomic { published[me] < frames_of(me) -> select(slots : 1 .. FRAME_SLOTS_MAX) }
attempt:   find_tail();
           d_step { ring_limit = (END > ring_limit -> ring_head + SLOTS : ring_limit) }
           if
           :: END > ring_limit ->
               atomic { ring_head + SLOTS > ring_limit -> position = 0; old = 0; goto attempt }
           :: else
           fi;
           atomic {
               if
               :: IS_UNCHANGED ->
                   claim_at(position) = make_claim(position, me, slots, CLAIMED);
                   assert(position == true_tail && position + slots <= ring_head + SLOTS);
                   true_tail = position + slots;
                   old = 0
               :: else -> position = 0; old = 0; goto attempt
               fi
           }
           ring_tail = position + slots;
#ifndef LEAVE_INNER_WORDS
           do
           :: d_step { i + 1 < slots -> i++; claim_at(position + i) = make_claim(position + i, 0, 0, UNUSED) }
           :: d_step { i + 1 == slots -> i = 0 }; break
           od;
#endif
#ifdef PUBLISH_BEFORE_FILLING
           publish();
           fill();
#else
           fill();
           publish();
#endif
           d_step { position = 0; slots = 0 }
        od
    } unless { me == 0 && killed }
}

active proctype killer()
{
    if
    :: killed = true
    :: true
    fi
}

#if defined WAIT_FOR_THE_DEAD
#define may_pass(word) (state_of(word) == FILLED)
#elif defined PASS_THE_LIVING
#define may_pass(word) (state_of(word) == FILLED || known_dead)
#else
#define may_pass(word) (state_of(word) == FILLED || (known_dead && member_of(word) == 0))
#endif

active proctype consumer()
{
    byte delivered[PRODUCERS], i;
    short word;
    bool known_dead;
    do
    :: d_step { lead_of(claim_at(ring_head), ring_head) == 0 && may_pass(claim_at(ring_head)) ->
           word = claim_at(ring_head) }
       if
       :: state_of(word) == FILLED ->
           do
           :: d_step { i < slots_of(word) ->
                  assert(bytes_at(ring_head, i) == content(member_of(word), delivered[member_of(word)])); i++ }
           :: d_step { i == slots_of(word) -> i = 0; delivered[member_of(word)]++ }; break
           od;
           skip
       :: else
       fi;
       d_step { ring_head = ring_head + slots_of(word); word = 0 }
    :: d_step { killed && !known_dead -> known_dead = true }
    :: timeout -> break
    od;
    atomic {
        assert(ring_head == true_tail);
        for (i : 0 .. PRODUCERS - 1) {
            assert(delivered[i] == published[i]);
            assert(published[i] == frames_of(i) || (i == 0 && killed))
        }
    }
}
