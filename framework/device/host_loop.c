/* Sleeping in a host's own event loop. A transport may allow only a bounded sleep, so the descriptor includes a timer.
 */
#include "device/device.h"

#include "util/clock.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

void cp_device_close_host_descriptors(cp_device *device)
{
    int *const descriptors[] = {&device->host.set, &device->host.wake, &device->host.timer};
    for (size_t i = 0; i < CP_COUNT(descriptors); i++) {
        if (*descriptors[i] >= 0)
            close(*descriptors[i]);
        *descriptors[i] = -1;
    }
}

static bool watch(const cp_device *device, int descriptor)
{
    return epoll_ctl(device->host.set, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static cp_status have_descriptors(cp_device *device)
{
    if (device->host.set >= 0)
        return CP_OK;
    device->host.set = epoll_create1(EPOLL_CLOEXEC);
    device->host.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    device->host.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    bool made = device->host.set >= 0 && device->host.wake >= 0 && device->host.timer >= 0 &&
                watch(device, device->host.wake) && watch(device, device->host.timer);
    for (int i = 0; i < device->transport_count && made; i++) {
        const int descriptor = device->transports[i].transport->wait_fd;
        made = descriptor < 0 || watch(device, descriptor);
    }
    if (made)
        return CP_OK;
    cp_fail(CP_ERR_SYSTEM, "cannot make a device's descriptor: %m");
    cp_device_close_host_descriptors(device);
    return CP_ERR_SYSTEM;
}

cp_status cp_device_descriptor(cp_device *device, int *descriptor)
{
    if (!descriptor)
        return cp_fail(CP_ERR_ARGUMENT, "cp_device_descriptor needs a place for the descriptor");
    cp_status status = cp_device_enter(device);
    if (status != CP_OK)
        return status;
    status = have_descriptors(device);
    *descriptor = device->host.set;
    cp_device_leave(device);
    return status;
}

static cp_status arm(cp_device *device)
{
    const int64_t longest = cp_device_flush(device) ? 0 : cp_device_arm_transports(device, 0, INT64_MAX);
    if (longest <= 0)
        return CP_RETRY;
    eventfd_t ignored;
    eventfd_read(device->host.wake, &ignored);
    /* Setting the timer also clears an expiry. */
    if (timerfd_settime(device->host.timer, 0, &(struct itimerspec){.it_value = cp_timespec(longest)}, nullptr) != 0)
        return cp_fail(CP_ERR_SYSTEM, "cannot set a device's timer: %m");
    atomic_store(&device->host.armed, true);
    atomic_exchange(&device->sleepers, 1);
    return CP_OK;
}

cp_status cp_device_arm(cp_device *device)
{
    cp_status status = cp_device_enter_to_block(device, "cp_device_arm");
    if (status != CP_OK)
        return status;
    status = have_descriptors(device);
    if (status == CP_OK)
        status = arm(device);
    cp_device_leave(device);
    return status;
}
