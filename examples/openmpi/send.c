/* Open MPI's fragments as active messages, with its tag as the handler's id.
 *
 * A fragment is always one piece of memory: ob1 misses a truncated receive if it gets header and data apart. */
#include "btl.h"

#include <sys/param.h>

enum { SMALL_FRAGMENT = 512, LARGE_FRAGMENT = 16 << 10 };

typedef struct fragment {
    mca_btl_base_descriptor_t descriptor;
    mca_btl_base_segment_t segment;
    btl_work work;
    btl_queue *spares;
    mca_btl_base_tag_t tag;
    bool may_wait; /* For the next progress, and so for the sends that follow it. */
    alignas(16) char bytes[];
} fragment;

static struct pool {
    size_t size;
    btl_queue spares;
} pools[3];

enum { POOLS = sizeof pools / sizeof *pools };

static fragment *fragment_of(btl_work *work)
{
    return (fragment *)(void *)((char *)work - offsetof(fragment, work));
}

static void deliver(const cp_message *message, void *)
{
    if (btl.closing)
        return;
    mca_btl_base_segment_t segment = {.seg_addr.pval = (void *)message->payload, .seg_len = message->size};
    mca_btl_base_descriptor_t descriptor; /* Callbacks read only these two fields, and this is the hottest path. */
    descriptor.des_segments = &segment;
    descriptor.des_segment_count = 1;
    const mca_btl_active_message_callback_t *callback = &mca_btl_base_active_message_trigger[message->handler];
    callback->cbfunc(&btl.module, (mca_btl_base_tag_t)message->handler, &descriptor, callback->cbdata);
}

static int register_tag(mca_btl_base_module_t *, mca_btl_base_tag_t tag, mca_btl_base_module_recv_cb_fn_t callback,
                        void *)
{
    btl_lock();
    const cp_status status = cp_am_register(btl.endpoint, tag, callback ? deliver : nullptr, nullptr);
    btl_unlock();
    return status == CP_OK ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

static mca_btl_base_descriptor_t *allocate(mca_btl_base_module_t *, btl_peer *, uint8_t, size_t size, uint32_t flags)
{
    struct pool *pool = pools;
    while (size > pool->size)
        if (++pool == pools + POOLS)
            return nullptr;
    btl_lock();
    btl_work *spare = btl_take_first(&pool->spares);
    btl_unlock();
    fragment *made = spare ? fragment_of(spare) : malloc(sizeof *made + pool->size);
    if (!made)
        return nullptr;
    made->spares = &pool->spares;
    made->segment = (mca_btl_base_segment_t){.seg_addr.pval = made->bytes, .seg_len = size};
    made->descriptor.des_segments = &made->segment;
    made->descriptor.des_segment_count = 1;
    made->descriptor.des_cbfunc = nullptr;
    made->descriptor.des_flags = flags;
    made->descriptor.order = MCA_BTL_NO_ORDER;
    return &made->descriptor;
}

static int release(mca_btl_base_module_t *, mca_btl_base_descriptor_t *descriptor)
{
    fragment *spare = (fragment *)descriptor;
    btl_lock();
    STAILQ_INSERT_HEAD(spare->spares, &spare->work, next);
    btl_unlock();
    return OPAL_SUCCESS;
}

static mca_btl_base_descriptor_t *prepare(mca_btl_base_module_t *module, btl_peer *peer, opal_convertor_t *convertor,
                                          uint8_t order, size_t reserve, size_t *size, uint32_t flags)
{
    mca_btl_base_descriptor_t *descriptor = allocate(module, peer, order, reserve + *size, flags);
    if (!descriptor)
        return nullptr;
    struct iovec room = {((fragment *)descriptor)->bytes + reserve, *size};
    uint32_t count = 1;
    if (*size && opal_convertor_pack(convertor, &room, &count, size) < 0) {
        release(module, descriptor);
        return nullptr;
    }
    descriptor->des_segments->seg_len = reserve + *size;
    return descriptor;
}

static bool sent_now(btl_peer *peer, mca_btl_base_tag_t tag, const struct iovec *pieces, size_t count)
{
    if (peer->batches)
        return false;
    const cp_status status = cp_am_send_now(btl.endpoint, peer->rank, tag, pieces, count);
    peer->batches = status == CP_ERR_UNSUPPORTED;
    return status == CP_OK;
}

/* Success completes the MPI call, after which the program may compute for hours. So it must mean that the message has
 * left. */
static int send_immediately(mca_btl_base_module_t *module, btl_peer *peer, opal_convertor_t *convertor, void *header,
                            size_t header_size, size_t size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                            mca_btl_base_descriptor_t **descriptor)
{
    if (!size || !opal_convertor_need_buffers(convertor)) {
        struct iovec pieces[] = {{header, header_size}, {nullptr, size}};
        if (size)
            opal_convertor_get_current_pointer(convertor, &pieces[1].iov_base);
        btl_lock();
        const bool sent = !peer->refused_count && sent_now(peer, tag, pieces, 2);
        btl_unlock();
        if (sent)
            return OPAL_SUCCESS;
    }
    if (descriptor)
        *descriptor = allocate(module, peer, order, header_size + size, flags);
    return OPAL_ERR_RESOURCE_BUSY;
}

static cp_status post(btl_work *work)
{
    fragment *sent = fragment_of(work);
    btl_peer *peer = work->peer;
    work->must_leave = !sent_now(peer, sent->tag, &(struct iovec){sent->bytes, sent->segment.seg_len}, 1);
    if (!work->must_leave)
        return CP_OK;
    const bool held = peer->batches && (sent->may_wait || btl.in_progress);
    return cp_am_post(btl.endpoint,
                      &(cp_am){CP_STRUCT(cp_am), .rank = peer->rank, .handler = sent->tag,
                               .flags = CP_TRY | (held ? CP_MORE : 0), .payload = sent->bytes,
                               .size = sent->segment.seg_len, .completion = btl.completion, .context = work});
}

static void finish(btl_work *work)
{
    mca_btl_base_descriptor_t *descriptor = &fragment_of(work)->descriptor;
    const bool ours = descriptor->des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
    if (descriptor->des_cbfunc)
        descriptor->des_cbfunc(&btl.module, work->peer, descriptor, OPAL_SUCCESS);
    if (ours)
        release(&btl.module, descriptor);
}

/* A held send stays incomplete, so waiting for it or testing it makes it leave. Nobody waits for the protocol's own
 * messages, which ask for a signal. */
static bool joins_batch(btl_peer *peer, uint32_t flags)
{
    if (peer->burst_began != btl.progress_calls) {
        peer->burst_began = btl.progress_calls;
        peer->burst = 0;
    }
    if (!btl.batch_after || (flags & MCA_BTL_DES_FLAGS_SIGNAL))
        return false;
    if (peer->burst == btl.batch_after)
        return true;
    peer->burst++;
    return false;
}

/* Returns 1 if the send is over and no callback follows. */
static int send_fragment(mca_btl_base_module_t *module, btl_peer *peer, mca_btl_base_descriptor_t *descriptor,
                         mca_btl_base_tag_t tag)
{
    fragment *sent = (fragment *)descriptor;
    const uint32_t flags = descriptor->des_flags;
    sent->work = (btl_work){.peer = peer, .post = post, .finish = finish};
    sent->tag = tag;
    btl_lock();
    sent->may_wait = joins_batch(peer, flags);
    bool is_over = btl_submit(&sent->work);
    if (is_over && (flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK)) {
        btl_finish_later(&sent->work);
        is_over = false;
    }
    btl_unlock();
    if (is_over && (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP))
        release(module, descriptor);
    return is_over;
}

void btl_send_describe(mca_btl_base_module_t *module)
{
    module->btl_flags |= MCA_BTL_FLAGS_SEND;
    module->btl_register = register_tag;
    module->btl_alloc = allocate;
    module->btl_free = release;
    module->btl_prepare_src = prepare;
    module->btl_send = send_fragment;
    module->btl_sendi = send_immediately;
}

void btl_send_open(void)
{
    const size_t sizes[POOLS] = {SMALL_FRAGMENT, LARGE_FRAGMENT,
                                 MAX(btl.module.btl_eager_limit, btl.module.btl_max_send_size)};
    for (size_t i = 0; i < POOLS; i++)
        pools[i] = (struct pool){sizes[i], STAILQ_HEAD_INITIALIZER(pools[i].spares)};
}

void btl_send_close(void)
{
    for (size_t i = 0; i < POOLS; i++)
        for (btl_work *spare; (spare = btl_take_first(&pools[i].spares));)
            free(fragment_of(spare));
}
