/* Preloaded into commparams_bench, makes some calls move a wrong amount, which the sweeps must notice. */
#include <commparams/tag.h>
#include <commparams/window.h>

#include <dlfcn.h>

#define REAL(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))

cp_status cp_tag_send(cp_endpoint *endpoint, int rank, uint64_t tag, const void *payload, size_t size, unsigned flags)
{
    return REAL(cp_tag_send)(endpoint, rank, tag, payload, size - 1, flags);
}

cp_status cp_am_post(cp_endpoint *endpoint, const cp_am *am)
{
    cp_am less = *am;
    less.size--;
    return REAL(cp_am_post)(endpoint, &less);
}

cp_status cp_broadcast(cp_device *device, void *buffer, size_t size, int root)
{
    return REAL(cp_broadcast)(device, buffer, size - 1, root);
}

cp_status cp_window_get(cp_window *window, int member, uint64_t displacement, void *result, size_t size)
{
    return REAL(cp_window_get)(window, member, displacement, result, size - 1);
}

cp_status cp_window_put(cp_window *window, int member, uint64_t displacement, const void *source, size_t size)
{
    return REAL(cp_window_put)(window, member, displacement, source, size + 1);
}

cp_status cp_window_accumulate(cp_window *window, int member, uint64_t displacement, const void *source, void *result,
                               size_t count, cp_type type, cp_op op)
{
    return REAL(cp_window_accumulate)(window, member, displacement, source, result, count - 1, type, op);
}
