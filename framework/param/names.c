/* Finds parameters by name, and tells a typo from the name of an absent component. */
#include "param/store.h"
#include "param/text.h"
#include "util/base.h"
#include "util/error.h"

#include <search.h>
#include <stdlib.h>

/* The names of the components that ship with commparams, whether or not they were built. */
static const struct {
    const char *owner, *name;
} shipped[] = {
#include "param/shipped_names.inc"
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const cp_key *)a)->name, ((const cp_key *)b)->name);
}

bool cp_name_is_valid(const char *name)
{
    const size_t length = strspn(name, CP_LOWER_CASE CP_DIGITS "_");
    return length && length <= CP_PARAM_NAME_MAX && !name[length];
}

/* Keeps one more character than a name may have, so that a longer one matches nothing. */
typedef struct folded_name {
    char text[CP_PARAM_NAME_MAX + 2];
} folded_name;

static folded_name fold(const char *name, size_t length)
{
    folded_name folded = {""};
    for (size_t i = 0; i < length && i <= CP_PARAM_NAME_MAX && name[i]; i++)
        folded.text[i] = cp_name_fold(name[i]);
    return folded;
}

cp_entry *cp_names_find_exact(const cp_params *params, const char *name)
{
    cp_key *const *found = tfind(&(cp_key){.name = name}, &params->key_tree, compare_keys);
    return found ? (*found)->entry : nullptr;
}

static cp_status add_key(cp_params *params, const char *name, cp_entry *entry)
{
    const cp_entry *holder = cp_names_find_exact(params, name);
    if (holder == entry)
        return CP_OK;
    if (holder)
        return cp_fail(CP_ERR_ARGUMENT, "the name %s, wanted by %s, belongs to %s", name, entry->info.owner,
                       holder->info.owner);
    if (!cp_name_is_valid(name))
        return cp_fail(CP_ERR_ARGUMENT, "the parameter %s has a malformed synonym", entry->spec.name);
    cp_key *key = cp_block_with_strings(sizeof *key, &name, 1);
    const cp_status status = cp_blocks_add(&params->keys, key);
    if (status < 0)
        return status;
    *key = (cp_key){name, entry};
    return tsearch(key, &params->key_tree, compare_keys) ? CP_OK : cp_fail_memory("the parameter registry");
}

cp_status cp_names_add(cp_params *params, cp_entry *entry)
{
    const size_t count_before = params->keys.count;
    cp_status status = add_key(params, entry->spec.name, entry);
    const char *cursor = entry->spec.synonyms;
    size_t length;
    for (const char *synonym; status == CP_OK && (synonym = cp_next_item(&cursor, ", ", &length));)
        status = add_key(params, fold(synonym, length).text, entry);
    while (status < 0 && params->keys.count > count_before) {
        cp_key *key = params->keys.items[--params->keys.count];
        tdelete(key, &params->key_tree, compare_keys);
        free(key);
    }
    return status;
}

static const char *without_prefix(const cp_params *params, const char *name)
{
    for (size_t i = 0; i < params->prefixes.count; i++) {
        const char *rest = cp_after_prefix(name, params->prefixes.items[i]);
        if (rest)
            return rest;
    }
    return name;
}

cp_entry *cp_names_find(const cp_params *params, const char *name)
{
    cp_entry *entry = cp_names_find_exact(params, fold(name, SIZE_MAX).text);
    return entry ? entry : cp_names_find_exact(params, fold(without_prefix(params, name), SIZE_MAX).text);
}

bool cp_names_is_conventional(const cp_params *params, const char *name)
{
    const char *bare = without_prefix(params, name);
    return cp_find_item("root,home,dir,prefix,version,bin,lib,inc,include,cflags,libs", bare, strlen(bare)) >= 0;
}

const char *cp_names_inactive(const cp_params *params, const char *owner)
{
    for (size_t i = params->inactive.count; i--;) {
        const cp_inactive *mark = params->inactive.items[i];
        if (!strcmp(mark->owner, owner))
            return mark->reason;
    }
    return nullptr;
}

static bool has_table(const cp_params *params, const char *owner)
{
    for (size_t i = 0; i < params->entries.count; i++)
        if (!strcmp(((const cp_entry *)params->entries.items[i])->info.owner, owner))
            return true;
    return false;
}

static bool is_shipped(const char *owner)
{
    for (size_t i = 0; i < CP_COUNT(shipped); i++)
        if (!strcmp(shipped[i].owner, owner))
            return true;
    return false;
}

const char *cp_names_absent_owner(const cp_params *params, const char *name)
{
    const folded_name bare = fold(without_prefix(params, name), SIZE_MAX);
    for (size_t i = 0; i < CP_COUNT(shipped); i++)
        if (!strcmp(shipped[i].name, bare.text) && !has_table(params, shipped[i].owner))
            return shipped[i].owner;
    for (size_t i = 0; i < params->inactive.count; i++) {
        const char *owner = ((const cp_inactive *)params->inactive.items[i])->owner;
        if (cp_after_prefix(bare.text, owner) && cp_names_inactive(params, owner) && !is_shipped(owner) &&
            !has_table(params, owner))
            return owner;
    }
    return nullptr;
}

cp_entry *cp_names_require(const cp_params *params, const char *name)
{
    name = name ? name : "";
    cp_entry *entry = cp_names_find(params, name);
    if (entry)
        return entry;
    const char *owner = is_shipped(name) && !has_table(params, name) ? name : cp_names_absent_owner(params, name);
    if (owner)
        cp_fail(CP_ERR_PARAMETER, "%s is inactive: the component %s is not loaded", cp_excerpt_of(name).text, owner);
    else
        cp_fail(CP_ERR_PARAMETER, "unknown parameter %s; the nearest valid name is %s", cp_excerpt_of(name).text,
                cp_names_nearest(params, name));
    return nullptr;
}

/* Edit distance, in which swapping two neighbours is one step. */
static size_t distance(const char *a, const char *b)
{
    const size_t a_length = strlen(a), b_length = strlen(b);
    size_t rows[3][sizeof(folded_name)] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *previous = rows[(i + 2) % 3], *before_previous = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            row[j] = cp_min(cp_min(previous[j], row[j - 1]) + 1, previous[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = cp_min(row[j], before_previous[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

typedef struct name_search {
    folded_name whole, bare;
    size_t best_cost;
    const char *best;
} name_search;

static void consider(name_search *search, const char *candidate, const char *answer)
{
    size_t cost = 2 * distance(search->bare.text, candidate);
    if (strcmp(search->whole.text, search->bare.text) != 0)
        cost = cp_min(cost, 2 * distance(search->whole.text, candidate));
    /* A forgotten section or ending is likelier than a name with two wrong letters. */
    if (strlen(search->bare.text) >= 4 && strstr(candidate, search->bare.text))
        cost = cp_min(cost, 3);
    if (cost < search->best_cost) {
        search->best_cost = cost;
        search->best = answer;
    }
}

const char *cp_names_nearest(const cp_params *params, const char *name)
{
    name_search search = {fold(name, SIZE_MAX), fold(without_prefix(params, name), SIZE_MAX), SIZE_MAX, ""};
    for (size_t i = 0; i < params->keys.count; i++) {
        const cp_key *key = params->keys.items[i];
        consider(&search, key->name, key->entry->spec.name);
    }
    for (size_t i = 0; i < CP_COUNT(shipped); i++)
        if (!has_table(params, shipped[i].owner))
            consider(&search, shipped[i].name, shipped[i].name);
    consider(&search, "files", "the environment variable " CP_FILES_VARIABLE);
    return search.best;
}
