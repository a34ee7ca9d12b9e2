#include "collective/board.h"

static size_t marks_size(const cp_board *board)
{
    return (board->entries * sizeof *board->marks + 127) / 128 * 128;
}

static size_t board_size(const cp_board *board)
{
    return marks_size(board) + board->entries * sizeof *board->notes;
}

static void open_board(cp_board *board, const char *key, size_t size)
{
    cp_remote *remote;
    if (board->marks || cp_remote_make(board->device, key, size, CP_REMOTE_MAP_ALWAYS, &remote) != CP_OK)
        return;
    if (!remote->mapped || remote->size != board_size(board)) {
        cp_remote_let_go(remote);
        return;
    }
    board->remote = remote;
    board->marks = (_Atomic uint64_t *)(void *)remote->mapped;
    board->notes = (cp_board_note *)(void *)(remote->mapped + marks_size(board));
}

static void key_arrived(const cp_message *message, void *board)
{
    open_board(board, message->payload, message->size);
}

void cp_board_expect(cp_board *board, cp_device *device, size_t rounds)
{
    *board = (cp_board){.device = device, .entries = rounds * (size_t)device->size};
    device->messages->endpoints[CP_INTERNAL_ENDPOINT]->handlers[CP_HANDLER_BOARD] =
        (cp_handler){.function = key_arrived, .arg = board};
}

bool cp_board_reaches(const cp_device *device, int rank)
{
    const cp_opened *opened = rank == device->rank ? nullptr : cp_selection_choice(device->selection, rank);
    return opened && (opened->transport->flags & CP_TRANSPORT_LOCAL) && opened->ops->window.allocate;
}

void cp_board_share(cp_board *board)
{
    cp_device *device = board->device;
    int rank = 0;
    while (rank < device->size && !cp_board_reaches(device, rank))
        rank++;
    cp_region *region;
    if (rank < device->rank || rank == device->size ||
        cp_region_make(device, true, nullptr, board_size(board), 0, &region) != CP_OK)
        return;
    char key[CP_KEY_MAX];
    cp_am am = {.endpoint = CP_INTERNAL_ENDPOINT,
                .handler = CP_HANDLER_BOARD,
                .flags = CP_POST_AT_ONCE,
                .payload = key,
                .size = cp_key_pack(region, key)};
    open_board(board, key, am.size);
    for (am.rank = rank; am.rank < device->size; am.rank++)
        if (cp_board_reaches(device, am.rank))
            (void)cp_message_post(device->messages->endpoints[CP_INTERNAL_ENDPOINT], &am, CP_LANE_COLLECTIVE);
}
