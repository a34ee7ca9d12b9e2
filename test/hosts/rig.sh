# shellcheck shell=bash
# A cluster in namespaces: the test's own shell is the login node, and a bridge there joins the hosts. Nothing in it can
# reach the machine's network, and every process ends with the test. Source it after the harness, before anything else.
#
#     add_hosts 2              makes host1 and host2, each with its own network, mounts and name, and an eth0
#     on host2 COMMAND...      runs a command there
#     hydra|mpirun|slurm_pmix|slurm_pmi2 -n RANKS PROGRAM...
#                              starts a job, with rank R on host R modulo the number of those in $job_hosts;
#                              hydra also takes --keep-going after the number

if [[ -z ${RIG_FOLDER:-} ]]; then
    ((EUID == 0)) || skip 'only root can make hosts'
    command -v ip >/dev/null || skip 'iproute2 is not installed'
    declare -ra isolate=(unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc)
    "${isolate[@]}" sh -c 'mount -t sysfs sysfs /sys && ip link add type bridge && ip link add type veth' ||
        skip 'namespaces, bridges or veth pairs cannot be made here'
    # A namespace's first process ignores SIGTERM, so that is not the test's own shell.
    # shellcheck disable=SC2016 # That first process expands it.
    RIG_FOLDER=$TMPDIR/rig exec "${isolate[@]}" bash -c 'bash "$0"; exit' "$0"
fi

declare -r subnet=192.0.2 login_address=192.0.2.254
declare -a hosts=() job_hosts=()
unset "${!UCX_@}" "${!FI_@}" "${!HYDRA_@}"
export HWLOC_COMPONENTS=-gl,-opencl # The launchers would look for X displays and GPUs.

mkdir "$RIG_FOLDER"
printf '%s\n' '127.0.0.1 localhost' "$login_address login" >"$RIG_FOLDER/hosts"
{
    mount --bind "$RIG_FOLDER/hosts" /etc/hosts &&
        mount -t sysfs sysfs /sys &&
        hostname login &&
        ip link set lo up &&
        ip link add switch type bridge &&
        ip address add $login_address/24 dev switch &&
        ip link set switch up
} || fail 'cannot set up the login node'

# What the launchers use in place of ssh.
cat >"$RIG_FOLDER/rsh" <<'END'
#!/bin/bash
while [[ $1 == -* ]]; do shift; done
exec nsenter --target "$(<"${0%/*}/$1.pid")" --net --mount --uts --wd="$PWD" bash -c "${*:2}"
END
chmod +x "$RIG_FOLDER/rsh"

on() {
    "$RIG_FOLDER/rsh" "$1" "exec $(printf '%q ' "${@:2}")"
}

add_host() {
    local -r number=$((${#hosts[@]} + 1))
    local -r host=host$number
    echo "$subnet.$number $host" >>"$RIG_FOLDER/hosts"
    # shellcheck disable=SC2016 # The host's shell expands it.
    unshare --net --mount --uts sh -c 'echo $$ >"$0"; exec sleep infinity' "$RIG_FOLDER/$host.pid" >&2 &
    eventually test -s "$RIG_FOLDER/$host.pid"
    ip link add "to-$host" up master switch type veth peer eth0 netns $! || fail "cannot connect $host"
    "$RIG_FOLDER/rsh" "$host" "hostname $host && mount -t sysfs sysfs /sys && mount -t tmpfs tmpfs /dev/shm &&
        ip link set lo up && ip link set eth0 addrgenmode none && ip address add $subnet.$number/24 dev eth0 &&
        ip link set eth0 up && ip route add default via $login_address" || fail "cannot set up $host"
    hosts+=("$host")
}

is_connected() {
    [[ $(on "$1" cat /sys/class/net/eth0/operstate) == up && $(<"/sys/class/net/to-$1/brport/state") == 3 ]]
}

add_hosts() {
    local host
    while ((${#hosts[@]} < $1)); do add_host; done
    for host in "${hosts[@]}"; do eventually is_connected "$host"; done
    job_hosts=("${hosts[@]}")
}

# wordcount_agrees_with_one_rank LAUNCHER...
wordcount_agrees_with_one_rank() {
    local -r wordcount=$TEST_LIBEXECDIR/commparams/wordcount
    local -ra texts=("$TEST_SOURCE_DIR"/framework/*/*.[ch])
    "$wordcount" "${texts[@]}" | sort >expected
    # A file for each rank, as launchers mix their ranks' output in mid-line.
    # shellcheck disable=SC2016 # Each rank's shell expands it.
    "$@" -n 4 sh -c 'exec "$@" >counted.$$' sh "$wordcount" "${texts[@]}"
    check test -s expected
    sort counted.* | check cmp - expected
}

comma_separated() {
    local IFS=,
    echo "$*"
}

# require LAUNCHER|COMPONENT...: skips unless all can be used.
require() {
    local need
    for need; do
        case $need in
        hydra) command -v mpiexec.mpich >/dev/null || skip 'MPICH is not installed' ;;
        mpirun) command -v mpirun.openmpi >/dev/null || skip 'Open MPI is not installed' ;;
        slurm_pmi2) has_slurm || skip 'slurmctld, slurmd, srun or munged is not installed' ;;
        slurm_pmix)
            require slurm_pmi2
            [[ $(srun --mpi=list 2>&1) == *pmix* ]] || skip 'Slurm has no PMIx plugin'
            ;;
        pmix) [[ -e $TEST_LIBDIR/commparams/bootstrap/commparams_pmix.so ]] || skip 'this build has no PMIx' ;;
        *) [[ -e $TEST_LIBDIR/commparams/commparams_$need.so ]] || skip "this build has no $need" ;;
        esac
    done
}

hydra() {
    if [[ $3 == --keep-going ]]; then
        hydra_keeping_on "$2" "${@:4}"
    else
        mpiexec.mpich -launcher rsh -launcher-exec "$RIG_FOLDER/rsh" -localhost login \
            -hosts "$(comma_separated "${job_hosts[@]}")" "$@" </dev/null
    fi
}

# hydra_keeping_on RANKS PROGRAM...: returns the ranks' highest status. Hydra tells survivors of a death with SIGUSR1, and
# its own status depends on whether it first notices the exit or the closed socket.
hydra_keeping_on() {
    local -r statuses=$(mktemp)
    # shellcheck disable=SC2016 # Each rank's shell expands it.
    hydra -n "$1" -disable-auto-cleanup sh -c 'trap "" USR1; "$@"; echo $? >>"$0"' "$statuses" "${@:2}" || true
    (($(wc -l <"$statuses") == $1)) || return 1
    return "$(sort -n "$statuses" | tail -n 1)"
}

mpirun() {
    mpirun.openmpi --allow-run-as-root --mca plm_rsh_agent "$RIG_FOLDER/rsh" --mca plm_rsh_no_tree_spawn 1 \
        --leave-session-attached --host "$(comma_separated "${job_hosts[@]/%/:$2}")" --map-by node --bind-to none \
        "$@" </dev/null
}

slurm() {
    srun --mpi="$1" --overcommit --nodes=${#job_hosts[@]} --nodelist="$(comma_separated "${job_hosts[@]}")" \
        --distribution=cyclic "${@:2}" </dev/null
}

slurm_pmix() {
    slurm pmix "$@"
}

slurm_pmi2() {
    slurm pmi2 "$@"
}

has_slurm() {
    PATH=$PATH:/usr/sbin type slurmctld slurmd srun munged >/dev/null 2>&1
}

nodes_are_idle() {
    [[ $(sinfo --noheader --format='%D %t') == "${#hosts[@]} idle" ]]
}

# Outside a case, after add_hosts. Does nothing where Slurm is not installed.
start_slurm() {
    has_slurm || return 0
    local -r folder=$RIG_FOLDER/slurm
    local host PATH=$PATH:/usr/sbin
    mkdir "$folder" "${hosts[@]/#/$folder/}"
    head -c 64 /dev/urandom >"$folder/munge.key"
    export SLURM_CONF=$folder/slurm.conf
    cat >"$SLURM_CONF" <<END
ClusterName=rig
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
StateSaveLocation=$folder
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n/slurmd.pid
SlurmdSpoolDir=$folder/%n
TmpFS=$folder/%n
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$(comma_separated "${hosts[@]}") CPUs=64
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:64
END
    echo 'CgroupPlugin=cgroup/v1' >"$folder/cgroup.conf"
    munged --foreground --force --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
        --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" &>"$folder/munged.log" &
    trap 'tail "$RIG_FOLDER"/slurm/*.log >&2' EXIT
    eventually test -S "$folder/munge.socket"
    slurmctld -D &>"$folder/slurmctld.log" &
    eventually scontrol ping >/dev/null
    for host in "${hosts[@]}"; do on "$host" slurmd -D &>"$folder/$host.log" & done
    eventually nodes_are_idle
    trap - EXIT
}
