# shellcheck shell=bash
# Runs the test in namespaces of its own, with an empty /dev/shm and no network but loopback. Every process ends with it.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

if [[ -z ${OUTER_USER:-} ]]; then
    declare -a isolate=(unshare --net --mount --ipc --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    command -v ip >/dev/null || skip 'iproute2 is not installed'
    "${isolate[@]}" sh -c 'mount -t sysfs sysfs /sys && ip link set lo up' || skip 'namespaces cannot be made here'
    # A namespace's first process ignores SIGTERM, so that is not the test's own shell.
    # shellcheck disable=SC2016 # That first process expands it.
    OUTER_USER=$EUID exec "${isolate[@]}" bash -c 'bash "$0"; exit' "$0"
fi
{ mount -t sysfs sysfs /sys && mount -t tmpfs tmpfs /dev/shm && ip link set lo up; } || fail 'cannot set up the namespaces'
unset "${!UCX_@}" "${!FI_@}"

declare programs=$TEST_BUILD_DIR/test/containers

# "default" names no component.
declare -a networks=(vmi_compat)
for component in ucx ofi; do
    [[ ! -e $TEST_LIBDIR/commparams/commparams_$component.so ]] || networks+=("$component")
done
# shellcheck disable=SC2034 # For the scripts that read this one.
declare -ra components=(default "${networks[@]}")

# use COMPONENT: for the rest of the case. The programs check that ROUTE joins every two ranks.
use() {
    unset TEST_CASE
    export ROUTE=${1/default/shm}
    [[ $1 == default ]] || export COMMPARAMS_COMPONENTS=$1
}

is_sanitized() {
    [[ $TEST_CC == *-fsanitize* ]]
}

is_thorough() {
    [[ -n ${TEST_THOROUGH:-} ]]
}

# shellcheck disable=SC2034 # For the scripts that read this one.
declare -ra as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# Switches the case to a copy of the installation that every user may read.
admit_other_users() {
    ((OUTER_USER == 0)) || skip 'only root can become another user'
    local -r copy=$TMPDIR/public
    if [[ ! -d $copy ]]; then
        mkdir "$copy"
        cp -a "$TEST_LIBDIR"/{libcommparams.so*,commparams} "$(command -v commparams_run)" "$programs"/{tenant,outsider} "$copy"
        chmod -R a+rX "$TMPDIR"
    fi
    cd "$copy" || fail 'no copy'
    programs=$copy
    export PATH=$copy:$PATH LD_LIBRARY_PATH=$copy COMMPARAMS_COMPONENT_PATH=$copy/commparams
}
