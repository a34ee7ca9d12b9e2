#!/usr/bin/env python3
"""Runs the sweeps of commparams_bench and of its MPI twin in alternating rounds, and prints the ratios.

Every job runs in a network namespace of its own that holds only loopback. docs/benchmark.md has examples.
Exit status: 1 if a run failed, 2 for a wrong command, 3 if commparams loses somewhere.
"""
import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
OURS = "commparams"
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # A relocated MPI may remember a compiler that is not here.
    "OMPI_CC": os.environ.get("CC", "cc"),
    "MPICH_CC": os.environ.get("CC", "cc"),
}
ISOLATED = [
    "unshare",
    "--net",
    *(["--map-root-user"] if os.geteuid() else []),
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


class Failure(Exception):
    """A command did not do its job."""


@dataclass(frozen=True)
class Sample:
    """One point of one round. `curve` is the twin's name for a peer."""

    who: str
    curve: str
    twin: str
    size: int
    aligned: bool
    median_ns: float
    best_ns: float


@dataclass(frozen=True)
class Time:
    """One point over all rounds."""

    median: float
    best: float


Point = tuple[int, bool]
Curves = dict[tuple[str, str], dict[Point, Time]]  # By contender and curve.


def output_of(command: list[str], text: str = "") -> str:
    try:
        done = subprocess.run(command, env=ENVIRONMENT, input=text, capture_output=True, text=True, check=False)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        raise Failure(f"status {done.returncode} from {shlex.join(command)}\n{done.stderr[-600:].rstrip()}")
    return done.stdout


def build_peer(spec: str, ranks: int, folder: Path) -> tuple[str, list[str]]:
    """Builds the twin for `NAME=WHERE [OPTION]...`, and returns the name and the command that runs it."""
    name, _, rest = spec.partition("=")
    if not name or name == OURS or not rest.strip():
        raise Failure(f"--peer takes 'NAME=WHERE [MPIEXEC_OPTION]...', not '{spec}'")
    where, *options = shlex.split(rest)
    is_prefix = "/" in where
    mpicc, mpiexec = (f"{where}/bin/{tool}" if is_prefix else f"{tool}.{where}" for tool in ("mpicc", "mpiexec"))
    program = folder / f"twin-{where.replace('/', '-')}"
    if not program.exists():
        sources = [SOURCES / "mpi/twin.c", *SOURCES.glob("sweep/*.c")]
        rpath = [f"-Wl,-rpath,{Path(where).resolve()}/lib"] if is_prefix else []
        output_of([mpicc, "-std=gnu23", "-O2", "-pthread", *map(str, sources), "-ljansson", *rpath, "-o", str(program)])
    crowded = ranks > len(os.sched_getaffinity(0))
    if "HYDRA" in output_of([mpiexec, "--version"]):
        placement = ["-hosts", "127.0.0.1", *([] if crowded else ["-bind-to", "core"])]
    else:
        placement = ["--oversubscribe"] if crowded else ["--bind-to", "core"]
    return name, [mpiexec, *placement, *options, "-n", str(ranks), str(program)]


def run_curve(who: str, command: list[str], limit: int) -> list[Sample]:
    text = output_of([*ISOLATED, "timeout", "-k", "2", str(limit), *command, "--format", "json"])
    try:
        # Some MPIs print warnings on standard output.
        document, _ = json.JSONDecoder().raw_decode(text, text.index("{\n"))
    except ValueError as error:
        raise Failure(f"no results from {shlex.join(command)}") from error
    return [
        Sample(
            who,
            curve["name"],
            curve.get("twin", ""),
            point["bytes"],
            point["aligned"],
            point["median_ns"],
            point["best_ns"],
        )
        for curve in document["curves"]
        for point in curve["points"]
    ]


def measure(args: argparse.Namespace, folder: Path) -> tuple[list[Sample], bool]:
    """The samples, and whether every run gave some."""
    tools = f"{args.ours}/bin/" if args.ours else ""
    ours = [
        f"{tools}commparams_run",
        "-n",
        str(args.ranks),
        *(f"--param={setting}" for setting in args.param),
        f"{tools}commparams_bench",
        "--sweep",
    ]
    options = [f"--{name}={value}" for name in ("sizes", "time", "samples", "memory") if (value := vars(args)[name])]
    by_twin: dict[str, list[str]] = defaultdict(list)
    for curve in json.loads(output_of([f"{tools}commparams_bench", "--list", "--format=json", *options, *args.curves])):
        if "twin" in curve and (args.ranks == 2 or curve["any_ranks"]):
            by_twin[curve["twin"]].append(curve["name"])
    if not by_twin:
        raise Failure(f"MPI has none of these curves on {args.ranks} ranks")
    peers = dict(build_peer(spec, args.ranks, folder) for spec in args.peer)

    samples: list[Sample] = []
    failed: set[tuple[str, str]] = set()
    for number in range(args.rounds):
        for twin, names in by_twin.items():
            runs = [(OURS, ours, name) for name in names] + [(who, command, twin) for who, command in peers.items()]
            for who, command, curve in reversed(runs) if number % 2 else runs:
                if (who, curve) in failed:
                    continue
                if sys.stderr.isatty():
                    print(f"\r\033[Kround {number + 1} of {args.rounds}: {curve} on {who}", end="", file=sys.stderr)
                try:
                    samples += run_curve(who, [*command, *options, curve], args.limit)
                except Failure as failure:
                    print(f"{who} failed on {curve}: {failure}", file=sys.stderr)
                    failed.add((who, curve))
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr)
    return samples, not failed


def summarise(samples: list[Sample]) -> Curves:
    rounds: dict[tuple[str, str, int, bool], list[Sample]] = defaultdict(list)
    for sample in samples:
        rounds[sample.who, sample.curve, sample.size, sample.aligned].append(sample)
    curves: Curves = defaultdict(dict)
    for (who, curve, size, aligned), taken in rounds.items():
        curves[who, curve][size, aligned] = Time(
            statistics.median(sample.median_ns for sample in taken), min(sample.best_ns for sample in taken)
        )
    return curves


def peers_of(curves: Curves, twin: str) -> dict[str, dict[Point, Time]]:
    return {who: points for (who, curve), points in curves.items() if who != OURS and curve == twin}


def report(curves: Curves, twins: dict[str, str], noise: float) -> bool:
    """Prints a row a point, where a ratio above 1 is in our favour, and returns whether we lose anywhere."""
    losses: dict[str, list[str]] = defaultdict(list)
    for name, twin in twins.items():
        peers = peers_of(curves, twin)
        print(f"{name}\n{'bytes':>10} {'median ns':>13} {'peer ns':>13} {'of medians':>11} {'of bests':>9}  best peer")
        for point, ours in curves[OURS, name].items():
            times = {who: points[point] for who, points in peers.items() if point in points}
            if not times:
                continue
            rival, time = min(times.items(), key=lambda entry: entry[1].median)
            of_medians, of_bests = time.median / ours.median, min(each.best for each in times.values()) / ours.best
            size = f"{point[0]}{'' if point[1] else 'u'}"
            print(f"{size:>10} {ours.median:13.1f} {time.median:13.1f} {of_medians:10.2f}x {of_bests:8.2f}x  {rival}")
            if max(of_medians, of_bests) < 1 - noise:
                losses[name].append(f"{size} ({of_medians:.2f}x)")
        print()
    print("Slower than the best peer, in medians and in bests:" if losses else "No point loses to the best peer.")
    for name, points in losses.items():
        print(f"{name}: {', '.join(points)}")
    return bool(losses)


def plot(curves: Curves, twins: dict[str, str], path: str) -> None:
    """Latency and bandwidth side by side: the medians at powers of two."""
    panels = {
        "latency": ("One-way latency", "microseconds", "set logscale y", "($2/1000)"),
        "bandwidth": ("Bandwidth", "GB/s", "unset logscale y; set yrange [0:*]", "($1/$2)"),
    }
    peers = list(dict.fromkeys(who for who, _ in curves if who != OURS))
    script = [
        "set terminal svg size 1100,440 dynamic noenhanced font 'sans-serif,12' background 'white'",
        "set multiplot layout 1,2",
        "set logscale x 2",
        "set xtics 16",
        "set format x '%.0b %BB'",
        "set autoscale xfix",
        "set xlabel 'message size'",
        "set grid",
        "set key top left reverse Left",
    ]
    for twin, (title, unit, scale, value) in panels.items():
        names = [name for name in twins if twins[name] == twin]
        if not names:
            raise Failure(f"the plot needs a curve such as am_{twin}")
        lines = [
            (f"{OURS} {name}", curves[OURS, name], f"linewidth 2.5 linetype {1 + index}")
            for index, name in enumerate(names)
        ]
        lines += [
            (who, points, f"dashtype 2 linewidth 1.2 linetype {4 + peers.index(who)}")
            for who, points in peers_of(curves, twin).items()
        ]
        script += [
            f"set title '{title}'",
            f"set ylabel '{unit}'",
            scale,
            "plot "
            + ", ".join(
                f"'-' using 1:{value} with lines {style} title {json.dumps(label)}" for label, _, style in lines
            ),
        ]
        for _, points, _ in lines:
            script += [
                f"{size} {time.median}" for (size, aligned), time in points.items() if aligned and size.bit_count() == 1
            ] + ["e"]
    Path(path).write_text(output_of(["gnuplot"], "\n".join([*script, "unset multiplot", ""])), encoding="utf-8")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("curves", nargs="*", metavar="CURVE", help="of commparams_bench; default: all that MPI has")
    parser.add_argument("--ours", metavar="PREFIX", help="an installed commparams; default: the one on PATH")
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE", help="for commparams")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="'NAME=WHERE [MPIEXEC_OPTION]...'",
        help="an Open MPI or MPICH; WHERE is its prefix, or Debian's suffix openmpi or mpich",
    )
    parser.add_argument("--ranks", type=int, default=2, help="default: 2")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--limit", type=int, default=60, metavar="SECONDS", help="for one run of a curve; default: 60")
    parser.add_argument("--noise", type=float, default=5, metavar="PERCENT", help="that is no loss; default: 5")
    for name in ("sizes", "time", "samples", "memory"):
        parser.add_argument(f"--{name}", help="as for commparams_bench")
    parser.add_argument("--save", metavar="FILE", help="write the samples as JSON")
    parser.add_argument(
        "--read",
        action="append",
        default=[],
        metavar="FILE",
        help="add saved samples; with no --peer, nothing is measured",
    )
    parser.add_argument("--plot", metavar="FILE", help="draw latency and bandwidth as SVG, with gnuplot")
    args = parser.parse_intermixed_args()
    if not args.peer and not args.read:
        parser.error("name a --peer, or --read saved samples")
    if args.ranks < 2 or args.rounds < 1:
        parser.error("--ranks is at least 2, and --rounds at least 1")
    if args.plot and not shutil.which("gnuplot"):
        parser.error("--plot needs gnuplot")
    return args


def read_samples(path: str) -> list[Sample]:
    try:
        return [Sample(**fields) for fields in json.loads(Path(path).read_text(encoding="utf-8"))]
    except (TypeError, ValueError) as error:
        raise Failure(f"{path} is not a file from --save: {error}") from error


def main() -> int:
    args = parse_arguments()
    samples = [sample for path in args.read for sample in read_samples(path)]
    complete = True
    if args.peer:
        with tempfile.TemporaryDirectory() as folder:
            measured, complete = measure(args, Path(folder))
        samples += measured
    if args.save:
        Path(args.save).write_text(json.dumps([asdict(sample) for sample in samples]), encoding="utf-8")
    curves = summarise(samples)
    twins = {sample.curve: sample.twin for sample in samples if sample.who == OURS}
    if not any(peers_of(curves, twin) for twin in twins.values()):
        raise Failure("there is no curve that both commparams and a peer have finished")
    loses = report(curves, twins, args.noise / 100)
    if args.plot:
        plot(curves, twins, args.plot)
    return 1 if not complete else 3 if loses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as reason:
        sys.exit(f"{Path(sys.argv[0]).name}: {reason}")
