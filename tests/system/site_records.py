"""A made-up site's runs, with time lines and profiles, for the web page."""
import datetime
import math
import random

from records import record

GIB = 1 << 30
STEP_S = 128
APPS = {"lmp": "relax", "vasp_std": "slab", "gmx_mpi": "md", "train.py": "resnet",
        "wrf.exe": "alps", "cp2k.psmp": "water", "blastp": "search", None: "setup"}
USERS = {7001: ("u7001", "chem"), 7002: ("u7002", "chem"), 7003: ("u7003", "climate"),
         7004: ("u7004", "bio"), 7005: ("u7005", "ml")}


def stamp(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat()


def profile(cpu_s, mpi, ranks=range(0), pair=0.62):
    """Rank 0 works, and the others wait for it."""
    rest = 1 - mpi
    functions = [("LAMMPS_NS::PairLJCut::compute", "liblammps.so.0", "application", rest * pair),
                 ("opal_progress", "libopen-pal.so.40", "mpi", mpi * 0.7),
                 ("mca_btl_vader_component_progress", "mca_btl_vader.so", "mpi", mpi * 0.3),
                 ("LAMMPS_NS::NPairHalfBinAtomonlyNewton::build", "liblammps.so.0", "application",
                  rest * (0.82 - pair)),
                 ("fftw_execute_dft", "libfftw3.so.3", "math", rest * 0.1),
                 ("__memmove_avx_unaligned_erms", "libc.so.6", "system", rest * 0.05),
                 (None, "[kernel]", "kernel", rest * 0.03)]
    kinds, libraries = {}, {}
    for _, module, kind, share in functions:
        kinds[kind] = kinds.get(kind, 0) + share * cpu_s
        libraries[module] = {kind: libraries.get(module, {}).get(kind, 0) + share * cpu_s}

    def rank_row(rank):
        waiting = 0.04 if rank == 0 else mpi + 0.05 * math.sin(rank)
        each = cpu_s / len(ranks)
        return {"rank": rank, "samples": round(each),
                "cpu_s": {"mpi": each * waiting, "application": each * (1 - waiting)}}
    return {"samples": round(cpu_s), "cpu_s": kinds, "ranks": list(map(rank_row, ranks)),
            "functions": [{"name": name, "module": module, "cpu_s": {kind: share * cpu_s}}
                          for name, module, kind, share in functions],
            "libraries": [{"module": name, "cpu_s": times} for name, times in libraries.items()]}


def wide_job(job, start, nodes=2, cpus=32, steps=60, pair=0.62):
    """An MPI job that asks for too much memory, waits for one rank, and writes checkpoints."""
    start -= start % STEP_S
    busy = [0.05 if at < 2 else 0.55 if at % 15 == 14 else 0.99 for at in range(steps)]
    cpu_s = [share * cpus * STEP_S for share in busy]
    mpi = [0.3 + 0.3 * at / steps for at in range(steps)]
    columns = {
        "cpu_s": cpu_s,
        "memory_bytes": [round(GIB * min(2 + 4 * at, 13 + at / 20)) for at in range(steps)],
        "read_bytes": [3 * GIB * (at < 2) for at in range(steps)],
        "write_bytes": [5 * GIB * (at % 15 == 14) for at in range(steps)],
        "package_j": [(90 + 260 * share) * STEP_S for share in busy],
        "dram_j": [(14 + 30 * share) * STEP_S for share in busy],
        "mpi_s": [used * share for used, share in zip(cpu_s, mpi)],
        "application_s": [used * (1 - share) * 0.82 for used, share in zip(cpu_s, mpi)],
        "math_s": [used * (1 - share) * 0.1 for used, share in zip(cpu_s, mpi)],
        "system_s": [used * (1 - share) * 0.08 for used, share in zip(cpu_s, mpi)],
    }
    used, runtime_s = sum(cpu_s), steps * STEP_S
    cycles = used * 2.6e9
    return [record(
        job, "lmp", runtime_s, name="melt-512k", host=f"n{node + 1:03}", start=stamp(start),
        uid=7001, user="u7001", account="chem", partition="cpu", qos="normal", cluster="hpc",
        executable="/opt/lammps/bin/lmp", nodes=nodes, cpus=f"0-{cpus - 1}", ranks=nodes * cpus,
        threads=1, processes=cpus, cpu_s=used, memory_limit_bytes=120 * GIB, time_limit_s=86400,
        peak_memory_bytes=max(columns["memory_bytes"]), read_bytes=sum(columns["read_bytes"]),
        write_bytes=sum(columns["write_bytes"]), io_wait_s=95,
        energy_j={domain: sum(columns[f"{domain}_j"]) for domain in ("package", "dram")},
        counters={"cycles": cycles, "instructions": 1.9 * cycles, "fp-operations": 1.5 * cycles,
                  "memory-bytes": 0.75 * cycles, "context-switches": 9e4, "page-faults": 4e6},
        timeline={"start": stamp(start), "end": stamp(start + runtime_s), "step_s": STEP_S,
                  **columns},
        profile=profile(used, 0.46, range(node * cpus, (node + 1) * cpus), pair))
        for node in range(nodes)]


def site_runs(count, until):
    """One an hour, up to that time. Their ids rise from 480000."""
    draw = random.Random(4)
    runs = []
    for number in range(count):
        app = draw.choices(list(APPS), [9, 7, 5, 4, 3, 2, 1, 1])[0]
        uid = draw.choice(list(USERS))
        cpus, runtime_s = draw.choice([8, 32, 64, 128]), draw.uniform(300, 3300)
        cpu_s = cpus * runtime_s * draw.choice([0.99, 0.97, 0.96, 0.93, 0.9, 0.88, 0.12])
        outcome = draw.choice(["completed"] * 12 + ["failed", "timeout", "out_of_memory"])
        gpus = {"gpus": 4, "gpu_utilization": draw.uniform(0.6, 1)} if app == "train.py" else {}
        runs.append(record(
            str(480000 + number), app, runtime_s, name=f"{APPS[app]}-{number % 40}", uid=uid,
            user=USERS[uid][0], account=USERS[uid][1], partition="gpu" if gpus else "cpu",
            host=f"n{draw.randrange(1, 40):03}", start=stamp(until - 3600 * (count - number)),
            cpu_count=cpus, cpu_s=cpu_s, outcome=outcome, exit_code=int(outcome == "failed"),
            counters={"cycles": cpu_s * 2.5e9, "instructions": cpu_s * draw.uniform(2e9, 6e9)},
            peak_memory_bytes=round(cpus * GIB * draw.uniform(0.6, 1.8)),
            energy_j={"package": 40 * runtime_s + 4 * cpu_s}, **{"gpus": 0, **gpus}))
    return runs


def array_tasks(job, start, count=40):
    """Every seventh runs out of memory."""
    return [record(str(job + task), "blastp", 600 + 37 * (task % 9), name="scan",
                   host=f"n{task:03}", start=stamp(start + task), array_job_id=str(job),
                   array_task_id=task, uid=7004, user="u7004", cpu_count=1, cpu_s=590,
                   peak_memory_bytes=GIB * (1 + task % 7),
                   outcome="out_of_memory" if task % 7 == 6 else "completed")
            for task in range(count)]
