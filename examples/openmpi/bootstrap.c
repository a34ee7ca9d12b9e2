/* An allgather on Open MPI's own store of keys and values, since no MPI call works yet when a BTL starts. */
#include "btl.h"

#include <opal/mca/pmix/pmix.h>
#include <opal/util/proc.h>

static int fetch(int rank, const char *key, void *part, size_t bytes)
{
    const opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = (opal_vpid_t)rank};
    opal_value_t *value = nullptr;
    int result = opal_pmix.get(&name, key, nullptr, &value);
    if (result != OPAL_SUCCESS)
        return result;
    if (value && value->type == OPAL_BYTE_OBJECT && (size_t)value->data.bo.size == bytes)
        memcpy(part, value->data.bo.bytes, bytes);
    else
        result = OPAL_ERR_TYPE_MISMATCH;
    if (value)
        OBJ_RELEASE(value);
    return result;
}

static int allgather(const void *mine, void *all, size_t bytes, void *arg)
{
    static unsigned round; /* Values are cached, so no key serves twice. */
    const int *size = arg;
    char key[32];
    snprintf(key, sizeof key, "btl.commparams.%u", round++);
    int result;
    OPAL_MODEX_SEND_STRING(result, OPAL_PMIX_GLOBAL, key, mine, (int32_t)bytes)
    if (result == OPAL_SUCCESS)
        result = opal_pmix.commit();
    if (result == OPAL_SUCCESS)
        result = opal_pmix.fence(nullptr, true);
    for (int rank = 0; rank < *size && result == OPAL_SUCCESS; rank++)
        result = fetch(rank, key, (char *)all + (size_t)rank * bytes, bytes);
    return result;
}

bool btl_bootstrap(cp_bootstrap *bootstrap)
{
    static int size;
    const opal_process_name_t job = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = OPAL_VPID_WILDCARD};
    opal_value_t *value = nullptr;
    if (opal_pmix.get(&job, OPAL_PMIX_JOB_SIZE, nullptr, &value) != OPAL_SUCCESS || !value)
        return false;
    size = (int)value->data.uint32;
    OBJ_RELEASE(value);
    *bootstrap = (cp_bootstrap){CP_STRUCT(cp_bootstrap), .rank = (int)OPAL_PROC_MY_NAME.vpid, .size = size,
                                .allgather = allgather, .arg = &size};
    return true;
}
