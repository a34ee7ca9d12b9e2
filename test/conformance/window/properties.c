/* What a program keeps on a window: its name, hints, attributes and error handler. */
#include "common.h"

#include <string.h>

static void windows_have_ids_names_and_hints(void)
{
    const cp_window_options options = {CP_STRUCT(cp_window_options), .hints = SETTINGS("no_locks=true", "sum=a=b")};
    cp_window *window;
    const test_window other = open_window(CP_WINDOW_DYNAMIC, WORD);
    CHECK_OK(cp_window_open(cp_device_group(here.device), &options, &window));
    const cp_window_info info = info_of(other.handle);
    CHECK(info.id != info_of(window).id);
    CHECK(info.flavor == CP_WINDOW_DYNAMIC && !info.base && !info.size && !info.post_group && !info.start_group);
    CHECK_STATUS(cp_window_query(window, nullptr), CP_ERR_ARGUMENT);

    CHECK_TEXT(info_of(window).name, "");
    char name[] = "halo";
    CHECK_OK(cp_window_set_name(window, name));
    memset(name, 0, sizeof name);
    CHECK_TEXT(info_of(window).name, "halo");

    CHECK_TEXT(cp_window_hint(window, "sum"), "a=b");
    CHECK(!cp_window_hint(other.handle, "sum"));
    CHECK_STATUS(cp_window_set_hint(window, "", "x"), CP_ERR_ARGUMENT);
    CHECK_STATUS(cp_window_lock_all(window, 0), CP_ERR_STATE);
    CHECK_CONTAINS(cp_last_error(), "no_locks");
    CHECK_OK(cp_window_set_hint(window, "no_locks", "false"));
    CHECK_TEXT(cp_window_hint(window, "no_locks"), "false");
    CHECK_OK(cp_window_lock_all(window, 0));
    CHECK_OK(cp_window_unlock_all(window));
    CHECK_OK(cp_window_close(window));
    close_window(&other);
}

static const char keys[2];

static void count_deletion(const void *key, void *count)
{
    CHECK(key == &keys[0]);
    ++*(int *)count;
}

static void each_value_of_an_attribute_is_deleted_once(void)
{
    const test_window window = open_window(CP_WINDOW_CREATE, 0);
    int deletions[3] = {};
    void *value;
    CHECK(!cp_window_attribute(window.handle, &keys[0], &value));
    CHECK_STATUS(cp_window_delete_attribute(window.handle, &keys[0]), CP_ERR_ARGUMENT);
    CHECK_OK(cp_window_set_attribute(window.handle, &keys[1], nullptr, nullptr));
    CHECK_OK(cp_window_set_attribute(window.handle, &keys[0], &deletions[0], count_deletion));
    CHECK_OK(cp_window_set_attribute(window.handle, &keys[0], &deletions[1], count_deletion));
    CHECK(cp_window_attribute(window.handle, &keys[0], &value) && value == &deletions[1]);
    CHECK(deletions[0] == 1 && deletions[1] == 0);
    CHECK_OK(cp_window_delete_attribute(window.handle, &keys[0]));
    CHECK(cp_window_attribute(window.handle, &keys[1], &value) && !value);
    CHECK_OK(cp_window_set_attribute(window.handle, &keys[0], &deletions[2], count_deletion));
    close_window(&window);
    CHECK(deletions[0] == 1 && deletions[1] == 1 && deletions[2] == 1);
}

static void count_error(cp_window *window, cp_status status, void *count)
{
    CHECK_EQUAL(status, CP_ERR_STATE);
    CHECK_CONTAINS(cp_last_error(), "epoch");
    CHECK_OK(cp_window_sync(window));
    CHECK_STATUS(cp_window_sync(nullptr), CP_ERR_ARGUMENT);
    ++*(int *)count;
}

static void the_error_handler_sees_each_error_once(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    int errors = 0;
    CHECK_OK(cp_window_on_error(window.handle, count_error, &errors));
    CHECK_STATUS(cp_window_put(window.handle, 0, 0, "", 1), CP_ERR_STATE);
    CHECK_CONTAINS(cp_last_error(), "epoch");
    CHECK_EQUAL(errors, 1);
    cp_group *self = GROUP(here.rank);
    CHECK_OK(cp_window_post(window.handle, self, 0));
    CHECK_STATUS(cp_window_test(window.handle), CP_RETRY);
    CHECK_STATUS(cp_window_fence(window.handle, 0), CP_ERR_STATE);
    CHECK_STATUS(cp_window_close(window.handle), CP_ERR_STATE);
    CHECK_EQUAL(errors, 3);
    CHECK_OK(cp_window_on_error(window.handle, nullptr, nullptr));
    CHECK_STATUS(cp_window_fence(window.handle, 0), CP_ERR_STATE);
    CHECK_EQUAL(errors, 3);
    CHECK_OK(cp_window_start(window.handle, self, 0));
    CHECK_OK(cp_window_complete(window.handle));
    CHECK_OK(cp_window_wait(window.handle));
    close_window(&window);
}

void property_cases(void)
{
    WINDOW_CASE(windows_have_ids_names_and_hints);
    WINDOW_CASE(each_value_of_an_attribute_is_deleted_once);
    WINDOW_CASE(the_error_handler_sees_each_error_once);
}
